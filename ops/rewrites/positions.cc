#include "weir/ops/rewrites/positions.h"

#include <algorithm>

#include "weir/ops/gather.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/slice.h"

namespace weir {

std::optional<std::vector<NewSize>> SizesIn(Value value, Value x, Sizes& sizes) {
  if (!x.shape().has_rank() || value.shape().rank() > 1) return std::nullopt;
  const std::optional<std::vector<Integer>> elements = sizes.Elements(value.output());
  if (!elements || elements->empty()) return std::nullopt;
  std::vector<NewSize> listed;
  for (const auto& [number, source, size] : *elements) {
    if (!number && source.tensor != x) return std::nullopt;
    listed.push_back({number.value_or(source.axis), /*is_axis=*/!number});
  }
  return listed;
}

std::optional<AttentionParams::Pick> PickOf(const Node& node) {
  if (!node.Is("GatherV2") || node.inputs[1].shape().rank() != 0) return std::nullopt;
  const auto index = IntegersOf(node.inputs[1]), axis = IntegersOf(node.inputs[2]);
  if (!index || !axis || node.params.as<GatherOptions>().batch_axes != 0) return std::nullopt;
  const Result<int> resolved = ResolveAxis(axis->front(), node.inputs[0].shape().rank());
  if (!resolved.ok()) return std::nullopt;
  return AttentionParams::Pick{*resolved, index->front()};
}

std::optional<std::vector<int64_t>> CornerOf(const Node& node) {
  if (!node.Is("Slice") && !node.Is("StridedSlice")) return std::nullopt;
  const Shape& whole = node.inputs[0].shape();
  std::optional<std::vector<int64_t>> corner = IntegersOf(node.inputs[1]);
  if (!corner || !whole.known() || !node.outputs[0].shape.known()) return std::nullopt;
  if (node.Is("Slice")) return corner;

  const auto& masks = node.params.as<StridedSliceOptions>();
  if ((masks.ellipsis_mask | masks.new_axis_mask | masks.shrink_axis_mask) != 0 ||
      IntegersOf(node.inputs[3]) != std::vector<int64_t>(corner->size(), 1)) {
    return std::nullopt;
  }
  corner->resize(whole.rank());
  int64_t from_start = masks.begin_mask;
  for (int axis = 0; axis < whole.rank(); ++axis, from_start >>= 1) {
    int64_t& begin = (*corner)[axis];
    if ((from_start & 1) != 0) begin = 0;
    begin = std::clamp<int64_t>(begin < 0 ? begin + whole[axis] : begin, 0, whole[axis]);
  }
  return corner;
}

}  // namespace weir
