#include "weir/graph/sizes.h"
#include "weir/ops/rewrites/canonical/rules.h"

namespace weir {

Edit FoldKnownSizes(const Node& node, const Uses& uses) {
  if ((!node.Is("GatherV2") && !node.Is("StridedSlice")) || !node.inputs[0].node->Is("Shape"))
    return {};
  const ConstantPtr known = uses.sizes().Whole(Value{&node}.output());
  return known ? Edit{Const(GraphAccess::GraphOf(node), *known->held())} : Edit();
}

}  // namespace weir
