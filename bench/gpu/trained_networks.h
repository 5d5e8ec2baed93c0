// The networks whose training steps are raced. race_training.py has the same two in PyTorch.

#ifndef WEIR_BENCH_GPU_TRAINED_NETWORKS_H_
#define WEIR_BENCH_GPU_TRAINED_NETWORKS_H_

#include <string_view>

#include "weir/weir.h"

namespace weir::bench {

struct TrainedNetwork {
  Output logits;
  nn::Optimizer optimizer;
};

// "resnet18" takes NHWC images, and "transformer" takes [batch, time] ids below `classes`. `width`
// is the channels of the first layer.
Result<TrainedNetwork> BuildNetwork(std::string_view name, const Graph& graph, const Output& input,
                                    int64_t width, int64_t classes);

}  // namespace weir::bench

#endif  // WEIR_BENCH_GPU_TRAINED_NETWORKS_H_
