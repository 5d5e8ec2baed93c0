#include "weir/ops/rewrites/canonical/rules.h"

namespace weir {

Edit DecideSelect(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("SelectV2") || node.inputs[0].shape() != Shape() || !node.inputs[0].constant())
    return {};
  const int chosen = *static_cast<const bool*>(node.inputs[0].constant()->held()->data()) ? 1 : 2;
  const Value other = node.inputs[3 - chosen];
  return other.constant() && other.shape() == Shape() ? Edit{node.input(chosen)} : Edit();
}

}  // namespace weir
