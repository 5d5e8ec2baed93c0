#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {

Edit DropUnitFactor(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("Mul")) return {};
  for (const int side : {0, 1}) {
    const Value factor = node.inputs[1 - side];
    if (factor.shape() == Shape() && RealsOf(factor) == std::vector{1.0}) return {node.input(side)};
  }
  return {};
}

}  // namespace weir
