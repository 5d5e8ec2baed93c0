#include "weir/bench/training_networks.h"

#include <sys/resource.h>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace weir {
namespace {

constexpr int kClasses = 10;

Output Perceptron(const Output& x) {
  return nn::Dense("logits", kClasses)(Relu(nn::Dense("hidden", 128)(x)));
}

Output ConvNet(const Output& images) {
  Output x = MaxPool(Relu(nn::Conv2D("first", 10, {5, 5})(images)), {.window = {2, 2}});
  x = MaxPool(Relu(nn::Conv2D("second", 16, {5, 5})(x)), {.window = {2, 2}});
  return nn::Dense("logits", kClasses)(Relu(nn::Dense("hidden", 80)(nn::Flatten(x))));
}

Output ConvAndNorm(const std::string& name, const Output& x, int64_t channels, int64_t size,
                   int64_t stride) {
  const ExplicitPadding padding{size / 2, size / 2, size / 2, size / 2};
  nn::Conv2D conv(name, channels, {size, size}, {{stride, stride}, padding, {}, 1, /*bias=*/false});
  return nn::BatchNorm(name + "_norm")(conv(x));
}

Output ResNet20(const Output& images) {
  Output x = Relu(ConvAndNorm("stem", images, 16, 3, 1));
  for (int block = 0; block < 9; ++block) {
    const std::string name = absl::StrCat("block", block);
    const int64_t channels = 16 << (block / 3);
    const int64_t stride = block > 0 && block % 3 == 0 ? 2 : 1;
    const Output hidden = Relu(ConvAndNorm(name + "a", x, channels, 3, stride));
    const Output shortcut = stride == 1 ? x : ConvAndNorm(name + "c", x, channels, 1, stride);
    x = Relu(ConvAndNorm(name + "b", hidden, channels, 3, 1) + shortcut);
  }
  return nn::Dense("logits", kClasses)(nn::GlobalAvgPool(x));
}

}  // namespace

std::vector<Network> TrainingNetworks() {
  return {
      {"perceptron", Perceptron, {32, 784}, nn::Adam()},
      {"convnet", ConvNet, {64, 28, 28, 1}, nn::Adam()},
      {"resnet20", ResNet20, {64, 32, 32, 3}, nn::Sgd{.rate = 0.01, .momentum = 0.9}},
  };
}

std::vector<Tensor> RandomBatch(const Shape& shape, std::mt19937& engine) {
  std::normal_distribution<float> noise;
  std::vector<float> images;
  std::vector<int32_t> labels(shape[0]);
  for (int32_t& label : labels) {
    label = static_cast<int32_t>(engine() % kClasses);
    for (int64_t i = 0; i < shape.num_elements() / shape[0]; ++i) {
      images.push_back(noise(engine) + (i % (label + 2) == 0 ? 1.0F : 0.0F));
    }
  }
  return {Tensor::Of(images, shape), Tensor::Of(labels, {shape[0]})};
}

void TimeSteps(const std::function<float()>& step, int checked) {
  constexpr std::chrono::seconds kTimed(2);
  constexpr size_t kFewestTimed = 5;
  std::vector<float> losses(checked);
  std::ranges::generate(losses, step);

  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (const Clock::time_point end = Clock::now() + kTimed;
       Clock::now() < end || times.size() < kFewestTimed;) {
    const Clock::time_point start = Clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << R"({"median_ms": )" << times[times.size() / 2] << R"(, "peak_rss_mb": )"
            << static_cast<double>(usage.ru_maxrss) / 1024 << R"(, "losses": [)"
            << absl::StrJoin(losses, ", ") << "]}\n";
}

void Check(const Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

}  // namespace weir
