// Times ResNet-50 at batch 1 on the GPU, and checks its logits against the CPU's. The network is
// torchvision's, with random weights.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <random>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "weir/bench/gpu/precision_flag.h"
#include "weir/core/errors.h"
#include "weir/weir.h"

ABSL_FLAG(bool, plan, false, "Print the steps too.");

namespace weir {
namespace {

constexpr int64_t kClasses = 1000;

class ResNet50 {
 public:
  Tensor Uniform(const Shape& shape, float low, float high) {
    std::vector<float> values(shape.num_elements());
    for (float& value : values) value = std::uniform_real_distribution(low, high)(random_);
    return Tensor::Of(values, shape);
  }

  Output Logits(const Output& image) {
    Output x = Relu(Layer(image, 7, 64, 2));
    x = MaxPool(x, {{3, 3}, Extent2{2, 2}, ExplicitPadding{1, 1, 1, 1}});
    for (const auto& [width, blocks] : {std::pair{64, 3}, {128, 4}, {256, 6}, {512, 3}}) {
      for (int i = 0; i < blocks; ++i) {
        const int stride = i == 0 && width > 64 ? 2 : 1;
        const Output inner = Relu(Layer(Relu(Layer(x, 1, width, 1)), 3, width, stride));
        x = Relu(Layer(inner, 1, 4 * width, 1) + (i == 0 ? Layer(x, 1, 4 * width, stride) : x));
      }
    }
    return BiasAdd(MatMul(Mean(x, {1, 2}), Weights({2048, kClasses})), Uniform({kClasses}, -1, 1));
  }

 private:
  // Scaled so that the activations stay of the same order through all the layers.
  Tensor Weights(const Shape& shape) {
    const float bound = std::sqrt(3.0F * shape[shape.rank() - 1] / shape.num_elements());
    return Uniform(shape, -bound, bound);
  }

  Output Layer(const Output& x, int64_t side, int64_t channels, int64_t stride) {
    const int64_t pad = side / 2;
    const Output sums = Conv2D(x, Weights({side, side, x.shape()[3], channels}),
                               {{stride, stride}, ExplicitPadding{pad, pad, pad, pad}});
    const Tensor scale = Uniform({channels}, 0.5, 1.5);
    const Tensor offset = Uniform({channels}, -0.1, 0.1);
    const Tensor mean = Uniform({channels}, -0.1, 0.1);
    return BatchNorm(sums, scale, offset, mean, Uniform({channels}, 0.5, 1.5));
  }

  std::minstd_rand random_{1};
};

Result<double> MedianMilliseconds(absl::FunctionRef<Status()> run) {
  constexpr int kWarmUps = 20;
  std::vector<double> times(200);
  for (int i = -kWarmUps; i < std::ssize(times); ++i) {
    const auto start = std::chrono::steady_clock::now();
    WEIR_RETURN_IF_ERROR(run());
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (i >= 0) times[i] = time.count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// The largest difference, as a share of the largest expected value. NaN if there is one.
float RelativeError(const TensorView<const float>& actual,
                    const TensorView<const float>& expected) {
  float error = 0;
  float largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::isnan(actual[i] - expected[i])) return NAN;
    error = std::max(error, std::abs(actual[i] - expected[i]));
    largest = std::max(largest, std::abs(expected[i]));
  }
  return error / largest;
}

Status Main() {
  WEIR_ASSIGN_OR_RETURN(const Precision precision, PrecisionFlag());
  const Graph graph;
  ResNet50 network;
  const Tensor pixels = network.Uniform({1, 224, 224, 3}, -2, 2);
  const Output image = Placeholder(graph, "image", kFloat32, pixels.shape());
  const Output logits = network.Logits(image);
  const Session gpu(graph, {.device = kGpu, .strict_placement = true, .precision = precision});
  WEIR_ASSIGN_OR_RETURN(const Plan plan, gpu.Compile({.feeds = {image}, .fetches = {logits}}));
  if (absl::GetFlag(FLAGS_plan)) {
    WEIR_ASSIGN_OR_RETURN(const std::string steps, plan.Describe({pixels.shape()}));
    std::cout << steps;
  }

  // What the GPU computes stays there.
  WEIR_ASSIGN_OR_RETURN(const auto resident, gpu.Run({{image, pixels}}, {Maximum(image, image)}));
  WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> on_device, plan.Run(resident));
  WEIR_ASSIGN_OR_RETURN(const double device_ms,
                        MedianMilliseconds([&] { return plan.Run(resident, on_device); }));
  std::vector<Tensor> on_host = {Tensor::Zeros(kFloat32, {1, kClasses})};
  WEIR_ASSIGN_OR_RETURN(const double host_ms,
                        MedianMilliseconds([&] { return plan.Run({&pixels, 1}, on_host); }));

  WEIR_ASSIGN_OR_RETURN(const auto expected, Session(graph).Run({{image, pixels}}, {logits}));
  float error = 0;
  for (const Tensor& result : {on_device[0], on_host[0]}) {
    WEIR_ASSIGN_OR_RETURN(const TensorView<const float> actual, result.view<float>());
    error = RelativeError(actual, *expected[0].view<float>());
    if (!(error <= (precision == Precision::kFull ? 1e-5F : 1e-2F))) {
      return Internal("the logits differ from the CPU's by ", error, " of their largest");
    }
  }
  absl::PrintF("Weir: %.3f ms on the device, %.3f ms from host to host, error %.1e\n", device_ms,
               host_ms, error);
  return {};
}

}  // namespace
}  // namespace weir

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const weir::Status status = weir::Main();
  if (!status.ok()) std::cerr << "resnet: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
