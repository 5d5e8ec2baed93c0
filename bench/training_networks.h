// What the benchmarks of training share.

#ifndef WEIR_BENCH_TRAINING_NETWORKS_H_
#define WEIR_BENCH_TRAINING_NETWORKS_H_

#include <functional>
#include <random>
#include <string_view>
#include <vector>

#include "weir/weir.h"

namespace weir {

struct Network {
  std::string_view name;
  Output (*logits)(const Output& images);
  Shape batch;
  nn::Optimizer optimizer;
};

std::vector<Network> TrainingNetworks();

// Images and labels. Each class has a pattern of its own under the noise, so the loss can fall.
std::vector<Tensor> RandomBatch(const Shape& shape, std::mt19937& engine);

// Prints a JSON object with the first `checked` losses, the median time of the later steps, and the
// peak memory.
void TimeSteps(const std::function<float()>& step, int checked);

// These print an error and end the program.
void Check(const Status& status);
template <typename T>
T Must(Result<T> result) {
  Check(result.status());
  return *std::move(result);
}

}  // namespace weir

#endif  // WEIR_BENCH_TRAINING_NETWORKS_H_
