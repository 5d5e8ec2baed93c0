#include <algorithm>

#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/slice.h"

namespace weir {

Edit IndexByGather(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("StridedSlice") || node.inputs[1].constant() != nullptr) return {};
  const auto& masks = node.params.as<StridedSliceOptions>();
  const std::optional<std::vector<int64_t>> strides = IntegersOf(node.inputs[3]);
  const int rank = node.inputs[0].shape().rank();
  if (!strides || std::ssize(*strides) > std::min(rank, 62) || masks.new_axis_mask != 0) return {};
  const int count = static_cast<int>(strides->size());
  const int64_t all = (int64_t{1} << count) - 1;
  const int64_t single = masks.shrink_axis_mask & ~masks.ellipsis_mask & all;
  const int64_t whole = masks.ellipsis_mask | (masks.begin_mask & masks.end_mask);
  if (single == 0 || ((single | whole) & all) != all || std::ranges::count(*strides, 1) != count ||
      node.inputs[1].shape() != Shape{count} || node.inputs[2].shape() != Shape{count}) {
    return {};
  }

  const Node& begin = *node.inputs[1].node;
  Output x = node.input(0);
  for (int i = 0, axis = 0; i < count; ++i) {
    if ((single >> i & 1) == 0) {
      axis += (masks.ellipsis_mask >> i & 1) != 0 ? rank - count + 1 : 1;
      continue;
    }
    const Output index = begin.Is("Pack") ? begin.input(i) : Gather(node.input(1), i);
    const Output from_end = index + Cast(SizeAlong(x, axis), index.dtype());
    x = Gather(x, Select(Less(index, 0), from_end, index), {.axis = axis});
  }
  return {x};
}

}  // namespace weir
