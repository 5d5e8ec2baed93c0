#include <algorithm>

#include "weir/ops/rearrange.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/rewrites.h"

namespace weir {
namespace {

// With negative axes resolved. The shape rule has checked that a constant is a permutation.
std::optional<std::vector<int64_t>> PermutationOf(const Node& node) {
  if (!node.Is("Transpose")) return std::nullopt;
  std::optional<std::vector<int64_t>> axes = IntegersOf(node.inputs[1]);
  if (!axes) return std::nullopt;
  for (int64_t& axis : *axes) axis += axis < 0 ? std::ssize(*axes) : 0;
  return axes;
}

}  // namespace

Edit MergeTransposes(const Node& node, const Uses& /*uses*/) {
  std::optional<std::vector<int64_t>> axes = PermutationOf(node);
  if (!axes) return {};
  // Without a rank the transpose must stay, to refuse a wrong one.
  if (std::ranges::is_sorted(*axes) && node.inputs[0].shape().has_rank()) return {node.input(0)};

  const Node& inner = *node.inputs[0].node;
  const std::optional<std::vector<int64_t>> inner_axes = PermutationOf(inner);
  if (!inner_axes) return {};
  for (int64_t& axis : *axes) axis = (*inner_axes)[axis];
  return {Transpose(inner.input(0), *axes)};
}

}  // namespace weir
