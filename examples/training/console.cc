#include "weir/examples/training/console.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/strings/str_format.h"

ABSL_FLAG(int, threads, 0, "0 is one for each core");
ABSL_FLAG(bool, gpu, false, "Whether to train on the GPU");

namespace examples {

std::string ParseArguments(int argc, char** argv, std::string_view usage) {
  absl::SetProgramUsageMessage(usage);
  absl::SetFlagsUsageConfig(
      {.contains_help_flags = [](std::string_view file) { return file.starts_with("examples/"); }});
  const std::vector<char*> arguments = absl::ParseCommandLine(argc, argv);
  if (arguments.size() != 2) {
    std::cerr << usage << "\n--help lists the flags.\n";
    std::exit(2);
  }
  // `bazel run` starts a program in a folder of its own, but paths should be from the user's.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
    std::filesystem::current_path(folder);
  }
  return arguments[1];
}

weir::SessionOptions OptionsFromFlags() {
  return {.threads = absl::GetFlag(FLAGS_threads),
          .device = absl::GetFlag(FLAGS_gpu) ? weir::kGpu : weir::kCpu,
          .flush_denormals = true};
}

void Quit(std::string_view message) {
  std::cerr << message << '\n';
  std::exit(1);
}

std::string ReadText(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) Quit("Cannot open " + path.string());
  return (std::ostringstream() << file.rdbuf()).str();
}

void Must(const weir::Status& status) {
  if (!status.ok()) Quit(status.message());
}

ProgressBar::ProgressBar(std::string title, int64_t steps, std::string unit)
    : title_(std::move(title)),
      steps_(steps),
      unit_(std::move(unit)),
      on_terminal_(isatty(STDOUT_FILENO) != 0) {}

void ProgressBar::Step(double loss, int64_t examples) {
  ++done_;
  examples_ += examples;
  loss_ += loss;
  stepped_ = Clock::now();
  if (!on_terminal_ || stepped_ - drawn_ < std::chrono::milliseconds(100)) return;
  drawn_ = stepped_;
  Draw();
}

void ProgressBar::Finish(std::string_view remark) const {
  Draw();
  std::cout << (remark.empty() ? "" : "  ") << remark << '\n' << std::flush;
}

void ProgressBar::Draw() const {
  constexpr int kWidth = 20;
  std::string bar(kWidth * done_ / steps_, '=');
  if (done_ < steps_) bar += '>';
  const double seconds = std::chrono::duration<double>(stepped_ - start_).count();
  std::cout << (on_terminal_ ? "\r\033[K" : "")
            << absl::StreamFormat("%s [%-*s] %d/%d  loss %.4f  %.0f %s/s", title_, kWidth, bar,
                                  done_, steps_, mean_loss(),
                                  static_cast<double>(examples_) / seconds, unit_)
            << std::flush;
}

}  // namespace examples
