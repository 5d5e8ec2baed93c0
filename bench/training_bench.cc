// Times a whole training step, and prints a JSON object. It first saves its batches and its initial
// weights in FOLDER, from which time_training.py trains the same network on other engines.

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "weir/weir.h"

namespace weir {
namespace {

constexpr int kClasses = 10;
constexpr int kBatches = 8;
constexpr int kCheckedSteps = 10;  // They warm up too.
constexpr std::chrono::seconds kTimed(2);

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

struct Network {
  std::string_view name;
  Output (*logits)(const Output& images);
  Shape batch;
  nn::Optimizer optimizer;
};

void Check(const Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

template <typename T>
T Must(Result<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Images and labels. Each class has a pattern of its own under the noise, so the loss can fall.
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

void Train(const Network& network, const std::filesystem::path& folder, int threads) {
  const Graph graph;
  Shape any_batch = network.batch;
  any_batch.set(0, kAny);
  const Output images = Placeholder(graph, "images", kFloat32, any_batch);
  const Output labels = Placeholder(graph, "labels", kInt32, {kAny});
  const Output loss = nn::SoftmaxCrossEntropy(network.logits(images), labels);
  const std::vector<Output> weights = Variables(graph);
  const Session session(graph, {.threads = threads});
  const Plan plan =
      Must(session.Compile({{images, labels}, {loss}, {nn::Minimize(loss, network.optimizer)}}));

  for (const Output& weight : weights) {
    const std::string name = absl::StrReplaceAll(weight.name(), {{"/", "."}});
    Check(SaveNpy(Must(session.Run({}, {weight}))[0], folder / ("weight." + name + ".npy")));
  }
  std::mt19937 engine(1);
  std::vector<std::vector<Tensor>> batches;
  for (int i = 0; i < kBatches; ++i) {
    const std::vector<Tensor>& batch = batches.emplace_back(RandomBatch(network.batch, engine));
    Check(SaveNpy(batch[0], folder / absl::StrCat("images.", i, ".npy")));
    Check(SaveNpy(batch[1], folder / absl::StrCat("labels.", i, ".npy")));
  }

  int steps = 0;
  const auto step = [&] {
    return *Must(Must(plan.Run(batches[steps++ % kBatches]))[0].view<float>()).begin();
  };
  std::vector<float> losses(kCheckedSteps);
  std::ranges::generate(losses, step);

  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (const Clock::time_point end = Clock::now() + kTimed; Clock::now() < end;) {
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

int Main(std::span<char* const> args) {
  const Network networks[] = {
      {"perceptron", Perceptron, {32, 784}, nn::Adam()},
      {"convnet", ConvNet, {64, 28, 28, 1}, nn::Adam()},
      {"resnet20", ResNet20, {64, 32, 32, 3}, nn::Sgd{.rate = 0.01, .momentum = 0.9}},
  };
  int threads = 0;
  for (const Network& network : networks) {
    if (args.size() != 4 || network.name != args[1] || !absl::SimpleAtoi(args[3], &threads))
      continue;
    Train(network, args[2], threads);
    return 0;
  }
  std::cerr << "usage: training_bench perceptron|convnet|resnet20 FOLDER THREADS\n";
  return 2;
}

}  // namespace
}  // namespace weir

int main(int argc, char** argv) { return weir::Main({argv, static_cast<size_t>(argc)}); }
