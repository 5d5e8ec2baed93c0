#include "weir/ops/rewrites/sizes.h"

#include <algorithm>
#include <numeric>

#include "weir/ops/axes.h"
#include "weir/ops/gather.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

// These two bound the work.
constexpr int kDeepest = 5;
constexpr int64_t kMostSizes = 16;

// Which of `count` elements of a vector the node picks, if that is fixed.
std::optional<std::vector<int64_t>> Picked(const Node& node, int64_t count) {
  std::optional<std::vector<int64_t>> picked = IntegersOf(node.inputs[1]);
  if (!picked) return std::nullopt;
  if (const std::optional<std::vector<int64_t>> corner = CornerOf(node)) {
    picked->resize(node.outputs[0].shape.num_elements());
    std::iota(picked->begin(), picked->end(), corner->empty() ? 0 : corner->front());
  } else if (node.Is("StridedSlice")) {
    const auto& masks = node.params.as<StridedSliceOptions>();
    const bool one = picked->size() == 1 && masks.shrink_axis_mask == 1 &&
                     (masks.begin_mask | masks.ellipsis_mask | masks.new_axis_mask) == 0 &&
                     IntegersOf(node.inputs[3]) == std::vector<int64_t>{1};
    if (!one) return std::nullopt;
    if (picked->front() < 0) picked->front() += count;
  } else if (!node.inputs[2].constant() || node.params.as<GatherOptions>().batch_axes != 0) {
    return std::nullopt;
  }
  const auto within = [&](int64_t index) { return 0 <= index && index < count; };
  return std::ranges::all_of(*picked, within) ? picked : std::nullopt;
}

// Appends the elements of a scalar or a vector, if each is a constant or a size of `x`.
bool Append(Value value, Value x, int depth, std::vector<NewSize>& sizes) {
  const Node& node = *value.node;
  const int64_t count = value.shape().num_elements();
  if (depth == 0 || value.shape().rank() > 1 || count < 1 || count > kMostSizes) return false;
  if (const std::optional<std::vector<int64_t>> numbers = IntegersOf(value)) {
    for (const int64_t number : *numbers) sizes.push_back({number});
    return true;
  }
  if (node.Is("Shape") && node.inputs[0] == x) {
    for (int axis = 0; axis < x.shape().rank(); ++axis) sizes.push_back({axis, /*is_axis=*/true});
    return true;
  }
  const auto append = [&](const Value& part) { return Append(part, x, depth - 1, sizes); };
  if (node.Is("Pack")) return std::ranges::all_of(node.inputs, append);
  if (node.Is("ConcatV2") || node.Is("ExpandDims") || node.Is("Reshape")) {
    const auto parts = std::span(node.inputs).first(node.inputs.size() - 1);
    return node.inputs.back().constant() && std::ranges::all_of(parts, append);
  }
  if (!node.Is("GatherV2") && !node.Is("StridedSlice")) return false;
  std::vector<NewSize> all;
  if (!Append(node.inputs[0], x, depth - 1, all)) return false;
  const std::optional<std::vector<int64_t>> picked = Picked(node, std::ssize(all));
  if (!picked) return false;
  for (const int64_t index : *picked) sizes.push_back(all[index]);
  return true;
}

}  // namespace

std::optional<std::vector<NewSize>> SizesIn(Value value, Value x) {
  std::vector<NewSize> sizes;
  if (!x.shape().has_rank() || !Append(value, x, kDeepest, sizes)) return std::nullopt;
  return sizes;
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
