#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/quantized/rules.h"
#include "weir/ops/rewrites/quantized/weights.h"

namespace weir {

Edit EncodeWeights(const Node& node, const Uses& uses) {
  const bool gathers = node.Is("GatherV2");
  if (!gathers && !node.Is("MatMul") && !node.Is("BatchMatMulV2") && !node.Is("_ClassifierLoss"))
    return {};
  const int position = gathers ? 0 : 1;
  const ConstantPtr& weights = node.inputs[position].constant();
  if (weights == nullptr || weights->held() != nullptr || weights->encoding() != nullptr ||
      weights->dtype() != kFloat32 || weights->shape().rank() != 2) {
    return {};
  }
  const std::optional<EncodedParts> parts = PartsOf(node.inputs[position], uses);
  if (!parts) return {};
  std::vector<Input> inputs = InputsOf(node);
  inputs[position] =
      Encoded(node.input(position), parts->values, parts->scales, parts->zeros,
              parts->may_round || node.attrs.contains(kMayRoundHint), parts->nibbles);
  return AllOutputs(AddNodeLike(node, inputs, node.attrs), static_cast<int>(node.outputs.size()));
}

}  // namespace weir
