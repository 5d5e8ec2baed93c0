// Times a whole training step, and prints a JSON object. It first saves its batches and its initial
// weights in FOLDER, from which time_training.py trains the same network on other engines.

#include <filesystem>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weir/bench/training_networks.h"

namespace weir {
namespace {

constexpr int kBatches = 8;
constexpr int kCheckedSteps = 10;  // They warm up too.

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
  TimeSteps(step, kCheckedSteps);
}

int Main(std::span<char* const> args) {
  int threads = 0;
  for (const Network& network : TrainingNetworks()) {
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
