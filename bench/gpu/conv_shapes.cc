// Times Weir's own GPU convolution beside cuDNN's best, for each shape of a file.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/str_format.h"
#include "weir/bench/gpu/precision_flag.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/gemm.h"
#include "weir/ops/cuda/gpu_device.h"
#include "weir/ops/cuda/nvidia/cuda_driver.h"
#include "weir/ops/cuda/nvidia/cudnn.h"

ABSL_FLAG(bool, sweep, false, "Instead, print the time of every setting of Weir's kernel.");

namespace weir::cuda {
namespace {

// A header line, and then on each line: a label, N C H W K R S pad_h pad_w stride_h stride_w.
Result<std::vector<Convolution>> ReadShapes(const std::string& path, Math math) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) return NotFound("cannot read ", path);
  std::vector<Convolution> shapes;
  while (std::getline(file, line)) {
    Convolution conv = {.math = math};
    auto& [v, h] = conv.window;
    std::string label;
    int r = 0;
    int s = 0;
    std::istringstream fields(line);
    fields >> label >> conv.batch >> conv.input_channels >> v.input >> h.input >>
        conv.output_channels >> r >> s >> v.pad >> h.pad >> v.stride >> h.stride;
    const int slack_h = v.input + 2 * v.pad - r;
    const int slack_w = h.input + 2 * h.pad - s;
    if (!fields || std::min({conv.batch, conv.input_channels, conv.output_channels, r, s, v.stride,
                             h.stride, slack_h + 1, slack_w + 1}) < 1) {
      return InvalidArgument(path, " has a line that is no convolution: ", line);
    }
    v.taps = Divisor(r);
    h.taps = Divisor(s);
    v.output = Divisor(slack_h / v.stride + 1);
    h.output = Divisor(slack_w / h.stride + 1);
    shapes.push_back(conv);
  }
  if (shapes.empty()) return InvalidArgument(path, " lists no shapes");
  return shapes;
}

constexpr std::string_view kShapeColumns = "N\tC\tH\tW\tK\tR\tS\tpad_h\tpad_w\tstride_h\tstride_w";

std::string Describe(const Convolution& conv) {
  const auto& [v, h] = conv.window;
  return absl::StrFormat("%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d", conv.batch,
                         conv.input_channels, v.input, h.input, conv.output_channels,
                         v.taps.value(), h.taps.value(), v.pad, h.pad, v.stride, h.stride);
}

// Random operands on the device, large enough for every shape, and a clock.
class Bench {
 public:
  static constexpr int64_t kScratchBytes = int64_t{4} << 30;

  Status Open(const std::shared_ptr<Driver>& driver, const std::vector<Convolution>& shapes) {
    int64_t count = 1;
    for (const Convolution& conv : shapes) {
      const int64_t pixels = conv.window.vertical.input * conv.window.horizontal.input;
      count = std::max({count, conv.batch * pixels * conv.input_channels,
                        int64_t{std::max(conv.rows(), conv.depth())} * conv.output_channels});
    }
    std::minstd_rand random(1);
    for (int i = 0; i < 2; ++i) {
      host_[i].resize(count);
      for (float& x : host_[i]) x = std::uniform_real_distribution<float>(-1, 1)(random);
      WEIR_ASSIGN_OR_RETURN(inputs_[i], CopyTo(driver, Tensor::Borrow(host_[i].data(), {count})));
    }
    WEIR_ASSIGN_OR_RETURN(output_, Allocate(driver, kFloat32, {count}));
    WEIR_ASSIGN_OR_RETURN(scratch_, Allocate(driver, kUInt8, {kScratchBytes}));
    WEIR_ASSIGN_OR_RETURN(stream_, driver->NewStream());
    return {};
  }

  // Microseconds for one run, among several that are queued together as a CUDA graph. A kernel that
  // is far from `to_beat` is timed only roughly.
  Result<double> Time(const Candidate& candidate, double to_beat = INFINITY) {
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, candidate.prepare());
    WEIR_RETURN_IF_ERROR(Run(*kernel));
    WEIR_RETURN_IF_ERROR(stream_->Wait());
    WEIR_ASSIGN_OR_RETURN(const double rough, Clock([&] { return Run(*kernel); }));
    if (rough > 2 * to_beat + 100) return rough;

    const int runs = std::clamp(static_cast<int>(600 / rough), 1, 20);
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Recording> graph, stream_->Record([&] {
      for (int i = 0; i < runs; ++i) WEIR_RETURN_IF_ERROR(Run(*kernel));
      return Status();
    }));
    std::array<double, 3> times{};
    for (double& time : times) {
      WEIR_ASSIGN_OR_RETURN(time, Clock([&] { return graph->Replay(); }));
    }
    std::ranges::sort(times);
    return times[1] / runs;
  }

  // Compares a sample of the outputs of one of Weir's kernels with the definition.
  Status Verify(const Candidate& candidate, const Convolution& conv, int samples) {
    const int count = conv.rows() * conv.output_channels;
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, candidate.prepare());
    WEIR_RETURN_IF_ERROR(stream_->Fill(output_.mutable_data(), 0xff, count * sizeof(float)));
    WEIR_RETURN_IF_ERROR(Run(*kernel));
    const double unit = conv.math == Math::kFloat32 ? 1e-5 : 1e-2;
    for (int i = 1; i <= samples; ++i) {
      const int index = static_cast<int>(int64_t{count - 1} * i / samples);
      float value = 0;
      WEIR_RETURN_IF_ERROR(stream_->CopyToHost(
          &value, static_cast<const float*>(output_.data()) + index, sizeof(float)));
      WEIR_RETURN_IF_ERROR(stream_->Wait());
      if (!(std::abs(value - Expected(conv, index)) <= unit * std::sqrt(conv.depth()))) {
        return Internal(candidate.name, " is wrong at ", index, " for ", Describe(conv));
      }
    }
    return {};
  }

 private:
  Status Run(const Kernel& kernel) {
    const void* inputs[] = {inputs_[0].data(), inputs_[1].data()};
    void* const output = output_.mutable_data();
    return kernel.Run({inputs, &output, scratch_.mutable_data(), nullptr, stream_.get()});
  }

  Result<double> Clock(absl::FunctionRef<Status()> enqueue) {
    const auto start = std::chrono::steady_clock::now();
    WEIR_RETURN_IF_ERROR(enqueue());
    WEIR_RETURN_IF_ERROR(stream_->Wait());
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
        .count();
  }

  double Expected(const Convolution& conv, int index) const {
    const auto& [v, h] = conv.window;
    const auto [image, top, left] = conv.window.CornerOf(index / conv.output_channels);
    double sum = 0;
    for (int term = 0; term < conv.depth(); ++term) {
      const auto [y, x] = h.taps.Divide(term / conv.input_channels);
      if (!v.Contains(top + y) || !h.Contains(left + x)) continue;
      const unsigned pixel = conv.window.InputPixel(image, top + y, left + x);
      sum += double{host_[0][pixel * conv.input_channels + term % conv.input_channels]} *
             host_[1][term * conv.output_channels + index % conv.output_channels];
    }
    return sum;
  }

  std::array<std::vector<float>, 2> host_;
  std::array<Tensor, 2> inputs_;
  Tensor output_;
  Tensor scratch_;
  std::unique_ptr<Stream> stream_;
};

struct Timed {
  std::string name;
  double microseconds = INFINITY;
};

// cuDNN may use either layout, gigabytes of scratch, Winograd, FFTs and atomics.
Result<Timed> TimeCudnn(Bench& bench, const Convolution& conv) {
  Timed best;
  for (const bool channels_last : {false, true}) {
    WEIR_ASSIGN_OR_RETURN(const Candidates engines,
                          CudnnEngines(conv, {.channels_last = channels_last,
                                              .alignment = 32,
                                              .max_scratch_bytes = Bench::kScratchBytes,
                                              .deterministic = false}));
    for (const Candidate& engine : engines) {
      // Some of the engines that cuDNN suggests then decline.
      const Result<double> time = bench.Time(engine, best.microseconds);
      if (time.ok() && *time < best.microseconds) {
        best = {engine.name + (channels_last ? " NHWC" : " NCHW"), *time};
      }
    }
  }
  if (best.name.empty()) return Unimplemented("cuDNN cannot run ", Describe(conv));
  return best;
}

Status Compare(Gpu& gpu, Bench& bench, const std::vector<Convolution>& shapes) {
  std::cout << kShapeColumns << "\tweir_us\tcudnn_us\tspeed\tweir_tflops\tweir\tcudnn\n";
  double log_speeds = 0;
  for (const Convolution& conv : shapes) {
    const Candidate own = GemmCandidates(gpu, conv).front();
    WEIR_RETURN_IF_ERROR(bench.Verify(own, conv, /*samples=*/100));
    WEIR_ASSIGN_OR_RETURN(const double time, bench.Time(own));
    WEIR_ASSIGN_OR_RETURN(const Timed cudnn, TimeCudnn(bench, conv));
    const double speed = cudnn.microseconds / time;
    const double tflops = 2e-6 * conv.rows() * conv.output_channels * conv.depth() / time;
    log_speeds += std::log(speed);
    absl::PrintF("%s\t%.1f\t%.1f\t%.2f\t%.1f\t%s\t%s\n", Describe(conv), time, cudnn.microseconds,
                 speed, tflops, own.name, cudnn.name);
  }
  absl::PrintF("%s, %d shapes: Weir has %.2f times the speed of cuDNN's best (geometric mean)\n",
               gpu.driver()->properties().name, shapes.size(),
               std::exp(log_speeds / std::ssize(shapes)));
  return {};
}

// The data for a cost rule: every candidate, in the present rule's order.
Status Sweep(Gpu& gpu, Bench& bench, const std::vector<Convolution>& shapes) {
  std::cout << kShapeColumns << "\tcandidate\tus\n";
  for (const Convolution& conv : shapes) {
    double best = INFINITY;
    for (const Candidate& candidate : GemmCandidates(gpu, conv)) {
      WEIR_RETURN_IF_ERROR(bench.Verify(candidate, conv, /*samples=*/2));
      WEIR_ASSIGN_OR_RETURN(const double time, bench.Time(candidate, best));
      best = std::min(best, time);
      absl::PrintF("%s\t%s\t%.2f\n", Describe(conv), candidate.name, time);
    }
    WEIR_ASSIGN_OR_RETURN(const Candidates engines, CudnnEngines(conv, {}));
    for (const Candidate& engine : engines) {
      const Result<double> time = bench.Time(engine, best);
      if (!time.ok()) continue;
      absl::PrintF("%s\t%s\t%.2f\n", Describe(conv), engine.name, *time);
      break;
    }
  }
  return {};
}

Status Main(const std::string& path) {
  WEIR_ASSIGN_OR_RETURN(const Precision precision, PrecisionFlag());
  const Math math = MathFor(precision);
  WEIR_ASSIGN_OR_RETURN(const std::vector<Convolution> shapes, ReadShapes(path, math));
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<Driver> driver, OpenCudaDriver());
  Gpu gpu(driver, DefaultKernelCache());
  Bench bench;
  {
    // Compiles ahead and in parallel. An error comes again where the function is needed.
    std::vector<std::jthread> compilers;
    for (const Tiling& tiling : TilingsFor(math)) {
      compilers.emplace_back(
          [&gpu, tiling] { std::ignore = gpu.FunctionFor(GemmProgram(tiling)); });
    }
    WEIR_RETURN_IF_ERROR(bench.Open(driver, shapes));
  }
  return (absl::GetFlag(FLAGS_sweep) ? Sweep : Compare)(gpu, bench, shapes);
}

}  // namespace
}  // namespace weir::cuda

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("conv_shapes [--precision full|tf32|bf16] [--sweep] SHAPES.tsv");
  const std::vector<char*> arguments = absl::ParseCommandLine(argc, argv);
  if (arguments.size() != 2) {
    std::cerr << "usage: " << absl::ProgramUsageMessage() << "\n";
    return 2;
  }
  const weir::Status status = weir::cuda::Main(arguments[1]);
  if (!status.ok()) std::cerr << "conv_shapes: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
