#include "weir/graph/builder.h"
#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

// What `value` is the first element or the first column of, as [0] and [:, 0] give them.
Value FirstOf(Value value, int rank) {
  const Node& slice = *value.node;
  if (!slice.Is("StridedSlice")) return {};
  const auto& masks = slice.params.as<StridedSliceOptions>();
  const int64_t whole = rank - 1;
  const bool matches = masks.begin_mask == whole && masks.end_mask == whole &&
                       masks.shrink_axis_mask == rank && masks.ellipsis_mask == 0 &&
                       masks.new_axis_mask == 0 &&
                       IntegersOf(slice.inputs[1]) == std::vector<int64_t>(rank, 0) &&
                       IntegersOf(slice.inputs[3]) == std::vector<int64_t>(rank, 1);
  return matches ? slice.inputs[0] : Value();
}

}  // namespace

Edit KeepRowSplits(const Node& node, const Uses& /*uses*/) {
  using Names = std::vector<std::string>;
  if (!node.Is("RaggedTensorToTensor") ||
      AttrReader(node.attrs).Get<Names>("row_partition_types") !=
          Names{"FIRST_DIM_SIZE", "VALUE_ROWIDS"})
    return {};
  const Value shape = FirstOf(node.inputs[3], 1), indices = FirstOf(node.inputs[4], 2);
  if (shape.node == nullptr || !shape.node->Is("_SparseRows") || shape.index != 1 ||
      indices != Value{shape.node, 0})
    return {};
  return {AddNodeLike(node, {node.input(0), node.input(1), node.input(2), shape.node->input(0)},
                      {{"row_partition_types", Names{"ROW_SPLITS"}}})};
}

}  // namespace weir
