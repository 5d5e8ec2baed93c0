#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {

Edit DropRoundTrip(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("Cast")) return {};
  const Value wide = node.inputs[0];
  const DType dtype = node.outputs[0].dtype;
  if (wide.dtype() == dtype) return {wide.output()};
  const bool through_float64 = dtype == kInt32 && wide.dtype() == kFloat64 &&
                               wide.node->Is("Cast") && wide.node->inputs[0].dtype() == kInt32;
  return through_float64 || UndoesWidening(node) ? Edit{wide.node->input(0)} : Edit();
}

}  // namespace weir
