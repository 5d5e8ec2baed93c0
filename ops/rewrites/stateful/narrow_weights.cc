#include <algorithm>
#include <vector>

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/stateful/rules.h"

namespace weir {
namespace {

// The constant in a file that has the same elements in some order, or else null.
const Constant* StoredForm(Value weights, const Uses& uses) {
  while (weights.constant() != nullptr && !weights.constant()->part_reader()) {
    const Node* node = uses.Unfolded(weights);
    if (node == nullptr || (!node->Is("Transpose") && !node->op->traits.view)) return nullptr;
    weights = node->inputs[0];
  }
  return weights.constant().get();
}

// A read that fails is reported when the weights are loaded.
bool FitsBFloat16(const Constant& floats) {
  std::vector<uint32_t> piece(1024);
  const auto size = static_cast<size_t>(floats.shape().num_elements());
  for (size_t first = 0; first < size; first += piece.size()) {
    piece.resize(std::min({size - first, 4 * piece.size(), size_t{1} << 15}));
    if (!floats.part_reader()(first * sizeof(float), piece.size() * sizeof(float), piece.data())
             .ok())
      return false;
    uint32_t bits = 0;
#pragma omp simd reduction(| : bits)
    for (const uint32_t* word = piece.data(); word < piece.data() + piece.size(); ++word)
      bits |= *word;
    if (static_cast<uint16_t>(bits) != 0) return false;
  }
  return true;
}

}  // namespace

Edit NarrowWeights(const Node& node, const Uses& uses) {
  if (!node.Is("MatMul") && !node.Is("BatchMatMulV2")) return {};
  const Value weights = node.inputs[1];
  if (weights.dtype() != kFloat32 || weights.shape().rank() != 2) return {};
  const Constant* stored = StoredForm(weights, uses);
  if (stored == nullptr || !FitsBFloat16(*stored)) return {};
  const auto only = [&](float number) {
    return Const(GraphAccess::GraphOf(node), Tensor::Of<float>({number}, {1, 1}));
  };
  const Output narrow = Encoded(weights.output(), Cast(weights.output(), kBFloat16), only(1),
                                only(0), /*may_round=*/false, {});
  return {AddNodeLike(node, {node.input(0), narrow}, node.attrs)};
}

}  // namespace weir
