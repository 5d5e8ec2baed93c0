#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/positions.h"

namespace weir {

Edit DropWholeSlice(const Node& node, const Uses& uses) {
  if (CornerOf(node) && node.outputs[0].shape == node.inputs[0].shape()) return {node.input(0)};
  if (!node.Is("StridedSlice") || node.inputs[0].shape().rank() < 1) return {};
  for (int axis = 0; axis < node.inputs[0].shape().rank(); ++axis) {
    if (!KeepsAxisWhole(uses.sizes(), node, axis)) return {};
  }
  return {node.input(0)};
}

}  // namespace weir
