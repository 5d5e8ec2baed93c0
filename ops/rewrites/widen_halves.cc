#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/rewrites.h"

namespace weir {

Edit WidenHalves(const Node& node, const Uses& /*uses*/) {
  if (!node.op->traits.widens_halves) return {};
  std::vector<Input> inputs = InputsOf(node);
  bool widened = false;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!kHalves.contains(node.inputs[i].dtype())) continue;
    inputs[i] = Cast(inputs[i], kFloat32);
    widened = true;
  }
  if (!widened) return {};
  Edit outputs =
      AllOutputs(AddNodeLike(node, inputs, node.attrs), static_cast<int>(node.outputs.size()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType dtype = node.outputs[i].dtype;
    if (kHalves.contains(dtype)) outputs[i] = Cast(outputs[i], dtype);
  }
  return outputs;
}

}  // namespace weir
