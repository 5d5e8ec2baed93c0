#include <algorithm>

#include "weir/ops/rearrange.h"
#include "weir/ops/rewrites/layout/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {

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
