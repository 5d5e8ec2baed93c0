#include "weir/ops/fused/activations.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {

Edit RecogniseSwish(const Node& node, const Uses& uses) {
  if (!node.Is("Mul")) return {};
  for (const int side : {0, 1}) {
    const Node* sigmoid = uses.Sole(node.inputs[1 - side], "Sigmoid");
    if (sigmoid != nullptr && sigmoid->inputs[0] == node.inputs[side])
      return {Swish(node.input(side))};
  }
  return {};
}

}  // namespace weir
