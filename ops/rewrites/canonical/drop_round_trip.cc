#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {

Edit DropRoundTrip(const Node& node, const Uses& /*uses*/) {
  return UndoesWidening(node) ? Edit{node.inputs[0].node->input(0)} : Edit();
}

}  // namespace weir
