// How the training examples talk to their user.

#ifndef WEIR_EXAMPLES_TRAINING_CONSOLE_H_
#define WEIR_EXAMPLES_TRAINING_CONSOLE_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "weir/weir.h"

namespace examples {

// Parses the flags, and returns the one other argument. With any other number it prints `usage`.
std::string ParseArguments(int argc, char** argv, std::string_view usage);

// From the flags --threads and --gpu.
weir::SessionOptions OptionsFromFlags();

[[noreturn]] void Quit(std::string_view message);

// These print an error and end the program.
void Must(const weir::Status& status);
template <typename T>
T Must(weir::Result<T> result) {
  Must(result.status());
  return *std::move(result);
}

std::string ReadText(const std::filesystem::path& path);

inline float FloatOf(const weir::Tensor& scalar) { return Must(scalar.view<float>())[0]; }

// epoch 3 [===========>        ] 540/937  loss 0.3312  41200 images/s
//
// On a terminal it is redrawn as it grows. Elsewhere only the finished bar is printed.
class ProgressBar {
 public:
  ProgressBar(std::string title, int64_t steps, std::string unit);

  void Step(double loss, int64_t examples);
  void Finish(std::string_view remark = {}) const;

  double mean_loss() const { return loss_ / static_cast<double>(done_); }

 private:
  using Clock = std::chrono::steady_clock;

  void Draw() const;

  std::string title_;
  int64_t steps_;
  std::string unit_;
  bool on_terminal_;
  int64_t done_ = 0;
  int64_t examples_ = 0;
  double loss_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point stepped_ = start_;
  Clock::time_point drawn_ = start_;
};

}  // namespace examples

#endif  // WEIR_EXAMPLES_TRAINING_CONSOLE_H_
