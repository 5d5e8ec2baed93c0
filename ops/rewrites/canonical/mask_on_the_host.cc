#include "weir/ops/host/tables/families.h"
#include "weir/ops/rewrites/canonical/rules.h"

namespace weir {

Edit MaskOnTheHost(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("SelectV2") || node.outputs[0].dtype != kInt64) return {};
  const Node &equal = *node.inputs[0].node, &lookup = *node.inputs[2].node;
  if (!equal.Is("Equal") || !lookup.Is("LookupTableFindV2")) return {};
  const Value words = lookup.inputs[1];
  const auto is_scalar = [](Value value) { return value.shape().rank() == 0; };
  if (words.dtype() != kString || !words.node->op->traits.dynamic || equal.inputs[0] != words ||
      !is_scalar(equal.inputs[1]) || !is_scalar(node.inputs[1]) || !is_scalar(lookup.inputs[2]))
    return {};
  return {host::MaskIds(words.output(), equal.input(1), node.input(1), node.input(2))};
}

}  // namespace weir
