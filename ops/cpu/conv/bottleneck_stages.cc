#include "weir/ops/cpu/conv/bottleneck_stages.h"

#include <algorithm>
#include <array>

#include "weir/ops/cpu/gemm/gemm.h"
#include "weir/ops/cpu/simd/depthwise_loops.h"

namespace weir::cpu {
namespace {

bool Convolves(const Operation& operation) {
  return operation.op == "Conv2D" || operation.op == "DepthwiseConv2dNative";
}

bool SuitsDepthwiseLoop(const WindowGeometry& geometry) {
  const Sweep& height = geometry.height;
  return geometry.groups > 1 && geometry.in_channels == geometry.out_channels &&
         height.dilation == 1 && height.size <= BottleneckStages::kMostFilterRows &&
         height.stride <= height.size &&
         FindDepthwiseLoop(geometry.width, geometry.in_channels,
                           geometry.in_channels / geometry.groups) != nullptr;
}

}  // namespace

std::optional<BottleneckStages> BottleneckStages::Of(const Problem& problem) {
  const bool with_means = problem.operations.back().op == "_WithMeans";
  const auto last = problem.operations.end() - (with_means ? 1 : 0);
  std::array<std::optional<Layer>, 3> layers;
  for (auto first = problem.operations.begin(), end = first; end != last; first = end) {
    end = std::find_if(first + 1, last, Convolves);
    const std::optional<Layer> layer = Layer::Of(problem, {first, end});
    if (!layer) return std::nullopt;
    const int place = !IsPointwise(layer->geometry) ? 1 : layers[1] ? 2 : 0;
    const bool plain = !layer->ending.adds_residual() && !layer->ending.places();
    if (layers[place] || (place == 2 ? with_means : !plain)) return std::nullopt;
    layers[place] = layer;
  }
  const auto& [expand, depthwise, project] = layers;
  if (!depthwise || !SuitsDepthwiseLoop(depthwise->geometry)) return std::nullopt;
  // A slice of an expanded image need not hold whole groups.
  if (expand && depthwise->geometry.groups != depthwise->geometry.in_channels) return std::nullopt;
  return BottleneckStages{expand, *depthwise, project, with_means};
}

}  // namespace weir::cpu
