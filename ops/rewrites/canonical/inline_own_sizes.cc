#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/positions.h"

namespace weir {

Edit InlineOwnSizes(const Node& node, const Uses& uses) {
  if (!node.Is("Reshape") || node.inputs[1].constant()) return {};
  const std::optional<std::vector<NewSize>> sizes =
      SizesIn(node.inputs[1], node.inputs[0], uses.sizes());
  return sizes ? Edit{ReshapeByOwnSizes(node.input(0), *sizes)} : Edit();
}

}  // namespace weir
