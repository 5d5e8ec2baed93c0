// Times one convolution on one of the CPU's or the GPU's kernels.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/core/os/machine.h"
#include "weir/ops/geometry/window.h"
#include "weir/weir.h"

namespace weir {
namespace {

constexpr std::string_view kUsage =
    R"(usage: conv_bench [-pvh] [-n iterations] T N C H W K R S pad_h pad_w stride_h stride_w
                  dilation_h dilation_w

Convolves a random input [N,C,H,W] with a random filter [K,C,R,S] in float32. Trailing arguments may
be left out: T is 0, N is 1, the other sizes are 3, pads are 0, and strides and dilations are 1.

  T   0  the sequential CPU reference     3  oneDNN
      1  Weir's own GPU kernel            4  Weir's best CPU kernel
      2  cuDNN
  -n  the number of timed iterations, after 3 to warm up (1)
  -p  print the tensors
  -v  check the output against an independent reference, and exit with 1 if it is INVALID
  -h  print this help
)";

struct Target {
  DeviceType device;
  std::string_view kernel;  // How the candidate's name begins.
  bool sequential = false;
};

constexpr Target kTargets[] = {{kCpu, "reference", /*sequential=*/true},
                               {kGpu, "weir"},
                               {kGpu, "cudnn"},
                               {kCpu, "onednn"},
                               {kCpu, ""}};

struct Request {
  int target = 0;
  int n = 1, c = 3, h = 3, w = 3, k = 3, r = 3, s = 3;
  int pad_h = 0, pad_w = 0, stride_h = 1, stride_w = 1, dilation_h = 1, dilation_w = 1;
  int iterations = 1;
  bool print = false;
  bool validate = false;
  bool help = false;
};

struct Number {
  std::string_view name;
  int Request::* field;
  int least = 1;
  int most = std::numeric_limits<int>::max();

  Status Parse(std::string_view text, Request& request) const {
    int& value = request.*field;
    if (absl::SimpleAtoi(text, &value) && value >= least && value <= most) return {};
    return InvalidArgument(name, " is '", text, "', not a whole number from ", least, " to ", most);
  }
};

constexpr Number kPositional[] = {
    {"T", &Request::target, 0, std::size(kTargets) - 1},
    {"N", &Request::n},
    {"C", &Request::c},
    {"H", &Request::h},
    {"W", &Request::w},
    {"K", &Request::k},
    {"R", &Request::r},
    {"S", &Request::s},
    {"pad_h", &Request::pad_h, 0},
    {"pad_w", &Request::pad_w, 0},
    {"stride_h", &Request::stride_h},
    {"stride_w", &Request::stride_w},
    {"dilation_h", &Request::dilation_h},
    {"dilation_w", &Request::dilation_w},
};

Result<Request> ParseArguments(int argc, char** argv) {
  Request request;
  // With "+" the options end at T, so that a negative size is reported as one.
  for (int option = 0; (option = getopt(argc, argv, "+:pvhn:")) != -1;) {
    request.print |= option == 'p';
    request.validate |= option == 'v';
    request.help |= option == 'h';
    if (option == 'n') {
      WEIR_RETURN_IF_ERROR(Number{"iterations", &Request::iterations}.Parse(optarg, request));
    }
    if (option == ':') return InvalidArgument("-n needs a number");
    if (option == '?') return InvalidArgument("there is no option -", std::string(1, optopt));
  }
  if (argc - optind > std::ssize(kPositional)) return InvalidArgument("too many arguments");
  for (int i = optind; i < argc; ++i) {
    WEIR_RETURN_IF_ERROR(kPositional[i - optind].Parse(argv[i], request));
  }
  return request;
}

Result<Tensor> RandomTensor(const Shape& shape, std::minstd_rand& random) {
  Tensor tensor = Tensor::Uninitialized(kFloat32, shape);
  WEIR_ASSIGN_OR_RETURN(const TensorView<float> values, tensor.mutable_view<float>());
  std::ranges::generate(values,
                        [&] { return std::uniform_real_distribution(-1.0F, 1.0F)(random); });
  return tensor;
}

// Kernels take NHWC and HWIO. The change of layout is not timed.
Result<Tensor> Transposed(const Tensor& tensor, const std::vector<int64_t>& permutation) {
  const Graph graph;
  const Output input = Placeholder(graph, "input", kFloat32);
  WEIR_ASSIGN_OR_RETURN(
      const std::vector<Tensor> outputs,
      Session(graph, {.threads = 1}).Run({{input, tensor}}, {Transpose(input, permutation)}));
  return outputs[0];
}

Result<Problem> MakeProblem(const Request& q, const Tensor& images, const Tensor& filter) {
  if (q.h + 2L * q.pad_h <= (q.r - 1L) * q.dilation_h ||
      q.w + 2L * q.pad_w <= (q.s - 1L) * q.dilation_w) {
    return InvalidArgument("the output would be empty: the filter is larger than the padded input");
  }
  const OpDef& op = *BuiltInOps().Find("Conv2D");
  const Attrs attrs = Window::Of({q.stride_h, q.stride_w}, {q.dilation_h, q.dilation_w},
                                 ExplicitPadding{q.pad_h, q.pad_h, q.pad_w, q.pad_w}, kNHWC)
                          .ToAttrs(Window::kConvolution);
  AttrReader reader(attrs, &op);
  const Params window = op.parse(reader);
  WEIR_RETURN_IF_ERROR(reader.status());
  const std::vector<Operand> inputs = {{kFloat32, images.shape()},
                                       {kFloat32, filter.shape(), Constant::Of(filter)}};
  WEIR_ASSIGN_OR_RETURN(const std::vector<Operand> outputs, Infer(op, window, inputs));
  return Problem::Of(op.name, window, inputs, outputs);
}

Result<PreparedKernel> PrepareNamed(Device& device, const Problem& problem, std::string_view name) {
  for (const Candidate& candidate : device.CandidatesFor(problem)) {
    if (!candidate.name.starts_with(name)) continue;
    WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, candidate.prepare());
    return PreparedKernel{candidate.name, std::move(kernel)};
  }
  return Unimplemented("no ", name, " kernel takes this convolution");
}

class Stopwatch {
 public:
  double Milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Prints the times, and returns the output in NHWC.
Result<Tensor> Measure(const Request& q, const Tensor& images, const Tensor& filter) {
  constexpr int kWarmUps = 3;
  WEIR_ASSIGN_OR_RETURN(const Problem problem, MakeProblem(q, images, filter));
  const Target& target = kTargets[q.target];
  const int threads = target.sequential ? 1 : UsableCores();
  const Backend backend = BuiltInBackend();
  WEIR_ASSIGN_OR_RETURN(
      const std::shared_ptr<Device> device,
      target.device == kGpu ? OpenCudaPlugin({}) : backend.make_cpu(ThreadPool::Shared(threads)));
  WEIR_ASSIGN_OR_RETURN(const PreparedKernel prepared,
                        PrepareNamed(*device, problem, target.kernel));
  const Kernel& kernel = *prepared.kernel;
  const std::shared_ptr<Memory>& memory = device->memory();
  WEIR_ASSIGN_OR_RETURN(Tensor output, Allocate(memory, kFloat32, problem.output(0).shape));
  WEIR_ASSIGN_OR_RETURN(
      Tensor scratch,
      Allocate(memory, kUInt8, {static_cast<int64_t>(kernel.needs().scratch_bytes)}));
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<KernelState> state, kernel.NewState());
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, device->NewQueue());

  const Stopwatch upload;
  WEIR_ASSIGN_OR_RETURN(const Tensor resident_images, CopyTo(memory, images));
  WEIR_ASSIGN_OR_RETURN(const Tensor resident_filter, CopyTo(memory, filter));
  const double upload_ms = upload.Milliseconds();

  absl::PrintF("Kernel: %s\n", prepared.name);
  const void* inputs[] = {resident_images.data(), resident_filter.data()};
  void* const outputs[] = {output.mutable_data()};
  double total_ms = 0;
  for (int64_t i = 1 - kWarmUps; i <= q.iterations; ++i) {
    const Stopwatch iteration;
    WEIR_RETURN_IF_ERROR(
        kernel.Run({inputs, outputs, scratch.mutable_data(), state.get(), queue.get()}));
    if (queue != nullptr) WEIR_RETURN_IF_ERROR(queue->Wait());
    const double ms = iteration.Milliseconds();
    if (i <= 0) continue;
    absl::PrintF("Iteration %d: %.4f ms\n", i, ms);
    total_ms += ms;
  }
  const double average_ms = total_ms / q.iterations;
  const double operations = 2.0 * output.num_elements() * q.c * q.r * q.s;
  absl::PrintF("Avg. time: %.4f ms\nAvg. performance: %.2f GFLOPS\n", average_ms,
               operations / average_ms / 1e6);

  const Stopwatch download;
  Tensor result = output.CopyToHost();
  WEIR_RETURN_IF_ERROR(result.status());
  if (target.device == kGpu) {
    absl::PrintF("Transfers: %.4f ms to the GPU, %.4f ms back\n", upload_ms,
                 download.Milliseconds());
  }
  return result;
}

// The definition, in float64 and in the caller's layouts. It shares no code with any kernel.
bool Valid(const Request& q, const Tensor& input, const Tensor& filter, const Tensor& output) {
  const TensorView<const float> x = *input.view<float>();
  const TensorView<const float> w = *filter.view<float>();
  const TensorView<const float> y = *output.view<float>();
  const int64_t height = y.shape()[2];
  const int64_t width = y.shape()[3];
  // Rounding errors add up like a random walk, and Winograd's are some ten times a plain sum's.
  const double tolerance = 2e-5 * std::sqrt(1.0 * q.c * q.r * q.s);
  for (int64_t i = 0; i < output.num_elements(); ++i) {
    const int64_t n = i / width / height / q.k;
    const int64_t k = i / width / height % q.k;
    double sum = 0;
    for (int64_t r = 0; r < q.r; ++r) {
      for (int64_t s = 0; s < q.s; ++s) {
        const int64_t row = i / width % height * q.stride_h - q.pad_h + r * q.dilation_h;
        const int64_t column = i % width * q.stride_w - q.pad_w + s * q.dilation_w;
        if (row < 0 || row >= q.h || column < 0 || column >= q.w) continue;
        for (int c = 0; c < q.c; ++c) sum += double{x(n, c, row, column)} * w(k, c, r, s);
      }
    }
    if (!(std::abs(y[i] - sum) <= tolerance)) return false;
  }
  return true;
}

// False if the output was checked and is wrong.
Result<bool> Run(const Request& q) {
  std::minstd_rand random(1);
  WEIR_ASSIGN_OR_RETURN(const Tensor input, RandomTensor({q.n, q.c, q.h, q.w}, random));
  WEIR_ASSIGN_OR_RETURN(const Tensor filter, RandomTensor({q.k, q.c, q.r, q.s}, random));
  WEIR_ASSIGN_OR_RETURN(const Tensor nhwc, Transposed(input, {0, 2, 3, 1}));
  WEIR_ASSIGN_OR_RETURN(const Tensor hwio, Transposed(filter, {2, 3, 1, 0}));
  WEIR_ASSIGN_OR_RETURN(const Tensor result, Measure(q, nhwc, hwio));
  WEIR_ASSIGN_OR_RETURN(const Tensor output, Transposed(result, {0, 3, 1, 2}));
  if (q.print) {
    std::cout << "Input [N,C,H,W]: " << input << "\nFilter [K,C,R,S]: " << filter
              << "\nOutput [N,K,OH,OW]: " << output << "\n";
  }
  if (!q.validate) return true;
  const bool valid = Valid(q, input, filter, output);
  std::cout << (valid ? "VALID" : "INVALID") << "\n";
  return valid;
}

}  // namespace
}  // namespace weir

int main(int argc, char** argv) {
  const weir::Result<weir::Request> request = weir::ParseArguments(argc, argv);
  if (!request.ok()) {
    std::cerr << "conv_bench: " << request.status().message() << "\nTry conv_bench -h.\n";
    return 2;
  }
  if (request->help) {
    std::cout << weir::kUsage;
    return 0;
  }
  const weir::Result<bool> valid = weir::Run(*request);
  if (!valid.ok()) std::cerr << "conv_bench: " << valid.status().message() << "\n";
  return valid.ok() && *valid ? 0 : 1;
}
