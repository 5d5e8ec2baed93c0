#include "weir/ops/elementwise.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/rewrites/canonical/rules.h"

namespace weir {
namespace {

// The Fourier transform of whose result `value` is a part, or null.
const Node* TransformBehind(Value value) {
  const Node* node = value.node;
  while (!node->inputs.empty() &&
         (node->op->traits.view || node->Is("Transpose") || node->Is("GatherV2") ||
          node->Is("Slice") || node->Is("StridedSlice"))) {
    node = node->inputs[0].node;
  }
  return node->Is("WeirFourier") ? node : nullptr;
}

}  // namespace

Edit KeepPhaseFinite(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("Atan") || !node.inputs[0].node->Is("RealDiv")) return {};
  const Node& ratio = *node.inputs[0].node;
  const Node* transform = TransformBehind(ratio.inputs[0]);
  if (transform == nullptr || transform != TransformBehind(ratio.inputs[1])) return {};
  const Output is_empty = LogicalAnd(Equal(ratio.input(0), 0), Equal(ratio.input(1), 0));
  return {Atan(Select(is_empty, 0, node.input(0)))};
}

}  // namespace weir
