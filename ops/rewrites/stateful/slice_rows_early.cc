#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/ops/matmul.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/stateful/rules.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

// The input of which each row decides the same row of the result, while the others have no rows.
std::optional<int> RowsInput(const Node& node) {
  const int rank = node.outputs[0].shape.rank();
  if (node.Is("_IntegerMatMul")) return 0;
  if (node.Is("BatchMatMulV2"))
    return !node.params.as<MatMulOptions>().transpose_a && node.inputs[1].shape().rank() == 2
               ? std::optional(0)
               : std::nullopt;
  if (!node.op->traits.elementwise && !node.Is("WeirLayerNorm") && !node.Is("BiasAdd"))
    return std::nullopt;
  const auto has_rows = [](Value input) {
    return !input.shape().has_rank() || input.shape().rank() > 1;
  };
  const auto found = std::ranges::find_if(node.inputs, has_rows);
  if (std::ranges::count_if(node.inputs, has_rows) != 1 || found->shape().rank() != rank)
    return std::nullopt;
  return static_cast<int>(found - node.inputs.begin());
}

}  // namespace

Edit SliceRowsEarly(const Node& node, const Uses& uses) {
  if (!node.Is("StridedSlice") || uses.Count(node.inputs[0]) != 1) return {};
  const auto& masks = node.params.as<StridedSliceOptions>();
  const Node& producer = *node.inputs[0].node;
  const int64_t listed = node.inputs[1].shape().num_elements();
  if ((masks.ellipsis_mask | masks.new_axis_mask | masks.shrink_axis_mask) != 0 || listed == kAny ||
      listed >= node.inputs[0].shape().rank() || producer.outputs.size() != 1 ||
      producer.inputs.empty()) {
    return {};
  }
  const auto sliced = [&](int input) {
    return StridedSlice(producer.input(input), node.input(1), node.input(2), node.input(3), masks);
  };
  if (producer.Is("EnsureShape") && producer.inputs[0].shape().has_rank()) return {sliced(0)};
  const std::optional<int> rows = RowsInput(producer);
  if (!rows) return {};
  std::vector<Input> inputs = InputsOf(producer);
  inputs[*rows] = sliced(*rows);
  return {AddNodeLike(producer, inputs, producer.attrs)};
}

}  // namespace weir
