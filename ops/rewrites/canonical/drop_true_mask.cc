#include "weir/ops/logic.h"
#include "weir/ops/rewrites/canonical/rules.h"

namespace weir {
namespace {

// Whether `mask` is Fill(Shape(x), true).
bool IsTrueAllOver(Value mask, Value x) {
  const Node& fill = *mask.node;
  if (!fill.Is("Fill")) return false;
  const Node& shape = *fill.inputs[0].node;
  const Tensor* value = fill.inputs[1].constant() ? fill.inputs[1].constant()->held() : nullptr;
  return shape.Is("Shape") && shape.inputs[0] == x && value != nullptr &&
         *static_cast<const bool*>(value->data());
}

}  // namespace

Edit DropTrueMask(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("SelectV2") || !node.inputs[0].node->Is("LogicalAnd")) return {};
  const Node& both = *node.inputs[0].node;
  for (const int side : {0, 1}) {
    if (!IsTrueAllOver(both.inputs[side], node.inputs[1])) continue;
    return {Select(both.input(1 - side), node.input(1), node.input(2))};
  }
  return {};
}

}  // namespace weir
