#include "weir/ops/geometry/axes.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/positions.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {
namespace {

Edit MatchConcat(const Node& node, const Uses& uses) {
  if (node.inputs.size() != 3) return {};
  const Value tail = node.inputs[0], head = node.inputs[1];
  const auto tail_corner = CornerOf(*tail.node), head_corner = CornerOf(*head.node);
  const std::optional<std::vector<int64_t>> given = IntegersOf(node.inputs[2]);
  if (!tail_corner || !head_corner || !given) return {};
  const Value x = tail.node->inputs[0];
  if (head.node->inputs[0] != x || node.outputs[0].shape != x.shape()) return {};
  if (uses.Count(tail) != 1 || uses.Count(head) != 1) return {};

  const int axis = *ResolveAxis(given->front(), x.shape().rank());
  if ((*head_corner)[axis] != 0 || (*tail_corner)[axis] != head.shape()[axis]) return {};
  return {Roll(x.output(), std::vector{tail.shape()[axis]}, std::vector<int64_t>{axis})};
}

Edit MergeRolls(const Node& outer, const Uses& uses) {
  const Node* inner = uses.Sole(outer.inputs[0], "Roll");
  if (inner == nullptr) return {};
  std::vector<int64_t> shifts, axes;
  for (const Node* roll : {inner, &outer}) {
    const auto own_shifts = IntegersOf(roll->inputs[1]), own_axes = IntegersOf(roll->inputs[2]);
    if (!own_shifts || !own_axes) return {};
    shifts.insert(shifts.end(), own_shifts->begin(), own_shifts->end());
    axes.insert(axes.end(), own_axes->begin(), own_axes->end());
  }
  return {Roll(inner->input(0), shifts, axes)};
}

}  // namespace

Edit RecogniseRoll(const Node& node, const Uses& uses) {
  if (node.Is("ConcatV2")) return MatchConcat(node, uses);
  return node.Is("Roll") ? MergeRolls(node, uses) : Edit();
}

}  // namespace weir
