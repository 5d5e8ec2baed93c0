#ifndef WEIR_OPS_CPU_CONV_BOTTLENECK_STAGES_H_
#define WEIR_OPS_CPU_CONV_BOTTLENECK_STAGES_H_

#include <cstdint>
#include <optional>

#include "weir/ops/cpu/gemm/layer.h"

namespace weir::cpu {

// A depthwise convolution that FindDepthwiseLoop takes, with the 1x1 convolutions that expand its
// input and project its result, if there are any.
struct BottleneckStages {
  static constexpr int64_t kMostFilterRows = 7;

  static std::optional<BottleneckStages> Of(const Problem& problem);

  std::optional<Layer> expand;
  Layer depthwise;
  std::optional<Layer> project;
  bool with_means;  // Of the depthwise results, which are then not projected.
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_BOTTLENECK_STAGES_H_
