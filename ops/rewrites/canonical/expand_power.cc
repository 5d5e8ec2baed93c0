#include "weir/ops/elementwise.h"
#include "weir/ops/rewrites/algebra.h"
#include "weir/ops/rewrites/canonical/rules.h"

namespace weir {

Edit ExpandPower(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("Pow")) return {};
  const std::optional<double> exponent = NumberIn(node, 1);
  const Output x = node.input(0);
  if (exponent == 2) return {Square(x)};
  if (exponent == 3) return {Square(x) * x};
  return {};
}

}  // namespace weir
