#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/positions.h"

namespace weir {

Edit DropWholeSlice(const Node& node, const Uses& /*uses*/) {
  if (!CornerOf(node) || node.outputs[0].shape != node.inputs[0].shape()) return {};
  return {node.input(0)};
}

}  // namespace weir
