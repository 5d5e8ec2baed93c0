#include "weir/ops/rewrites/stateful/lengths.h"

#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/graph/names.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/stateful/rules.h"

namespace weir {

Output Computed(const Size& size, const Graph& graph) {
  Output sum;
  const auto add = [&](const Output& term) { sum = sum.ok() ? sum + term : term; };
  for (const auto& [tensor, axis] : size.open)
    add(tensor.node->Is(kGivenSizeOp) ? tensor.output()
                                      : Gather(ShapeOf(tensor.output(), kInt64), axis));
  if (size.number != 0 || size.open.empty()) add(Const(graph, Tensor::Scalar(size.number)));
  return sum;
}

std::vector<Size> AllSizes(Value tensor, Sizes& sizes) {
  std::vector<Size> all(std::max(tensor.shape().rank(), 0));
  for (int axis = 0; axis < std::ssize(all); ++axis) all[axis] = sizes.Of({tensor, axis});
  return all;
}

Value Viewed(Value value) {
  while (value.node->op->traits.view) value = value.node->inputs[value.index];
  return value;
}

Edit ReadSizesAtSource(const Node& node, const Uses& uses) {
  const bool whole = node.Is("Shape");
  if ((!whole && !node.Is("GatherV2") && !node.Is("StridedSlice")) || node.inputs[0].constant())
    return {};
  const Operand& result = node.outputs[0];
  const auto elements =
      result.shape.rank() <= 1 ? uses.sizes().Elements(Value{&node}.output()) : std::nullopt;
  if (!elements || elements->empty() ||
      !std::ranges::all_of(*elements, [](auto& element) { return element.size.has_value(); }))
    return {};
  // The sizes of a source are read as they were, or else this would never end.
  const Node& shape = whole ? node : *node.inputs[0].node;
  const auto is_own = [&](const Integer& element) {
    return shape.Is("Shape") &&
           std::ranges::count(element.size->open, shape.inputs[0], &Axis::tensor) != 0;
  };
  if (std::ranges::any_of(*elements, is_own)) return {};
  std::vector<Output> sizes(elements->size());
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = Computed(*(*elements)[i].size, GraphAccess::GraphOf(node));
  const Output all = result.shape.rank() == 0 ? sizes[0] : Stack(sizes);
  return {result.dtype == kInt64 ? all : Cast(all, result.dtype)};
}

Edit ShiftRange(const Node& node, const Uses& uses) {
  if (!node.Is("Range") || uses.sizes().ValueOf(node.inputs[2]) != Size{1}) return {};
  const std::optional<Size> start = uses.sizes().ValueOf(node.inputs[0]);
  const Size count = uses.sizes().Of({{&node}, 0});
  if (!start || !start->IsGivenInPart() || count.IsGivenInPart() ||
      std::ranges::count(count.open, Value{&node}, &Axis::tensor) != 0)
    return {};
  const Graph graph = GraphAccess::GraphOf(node);
  return {Cast(Computed(*start, graph) + Range(0, Computed(count, graph)), node.outputs[0].dtype)};
}

Edit SumWholeBuffer(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("Sum") || !kIntegers.contains(node.inputs[0].dtype())) return {};
  const Node& prefix = *Unnamed(node.inputs[0]).node;
  const std::optional<std::vector<int64_t>> axes = IntegersOf(node.inputs[1]);
  const int last = node.inputs[0].shape().rank() - 1;
  if (!prefix.Is("_Prefix") || prefix.params.as<int>() != last || !axes ||
      std::ranges::none_of(*axes, [&](int64_t axis) { return axis == last || axis == -1; })) {
    return {};
  }
  const Output buffer = prefix.input(0), places = Range(0, Cast(SizeAlong(buffer, last), kInt64));
  return {AddNodeLike(node, {Select(Less(places, prefix.input(1)), buffer, 0), node.input(1)},
                      node.attrs)};
}

}  // namespace weir
