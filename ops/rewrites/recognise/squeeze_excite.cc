#include <algorithm>
#include <array>
#include <ranges>

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/layer_ops.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {
namespace {

// Two layers, each with a bias, an activation in a few steps and a reshape.
constexpr size_t kLongestChain = 16;

bool IsMeanOverPixels(const Node& node, Value image) {
  if (!node.Is("Mean") || node.inputs[0] != image) return false;
  std::vector<int64_t> axes = IntegersOf(node.inputs[1]).value_or(std::vector<int64_t>());
  for (int64_t& axis : axes) axis += axis < 0 ? 4 : 0;
  return std::ranges::is_permutation(axes, std::array{1, 2});
}

bool Varies(const Value& value) { return value.constant() == nullptr; }

// The nodes from `gate` back to the mean of `image`, if each is all that reads the one before, and
// reads nothing else but constants.
std::vector<const Node*> ChainFromMean(Value gate, Value image, const Uses& uses) {
  std::vector<const Node*> chain;
  while (chain.size() < kLongestChain && uses.Count(gate) == 1) {
    const Node& node = *chain.emplace_back(gate.node);
    if (IsMeanOverPixels(node, image)) return chain;
    if (node.op->traits.stateful || node.op->traits.dynamic || node.outputs.size() != 1 ||
        std::ranges::count_if(node.inputs, Varies) != 1) {
      break;
    }
    gate = *std::ranges::find_if(node.inputs, Varies);
  }
  return {};
}

}  // namespace

Edit RecogniseSqueezeExcite(const Node& node, const Uses& uses) {
  if (!node.Is("Mul") || node.outputs[0].dtype != kFloat32) return {};
  for (const int side : {0, 1}) {
    const Value image = node.inputs[side];
    const Node* layer = LayerBehind(image, uses);
    if (layer == nullptr || !layer->Is("DepthwiseConv2dNative") || uses.Count(image) != 2) continue;
    const std::vector<const Node*> chain = ChainFromMean(node.inputs[1 - side], image, uses);
    if (chain.empty()) continue;

    const std::vector<Output> both = WithMeans(image.output());
    Output gate = chain.back()->outputs[0].shape.rank() == 4 ? both[1] : Squeeze(both[1], {1, 2});
    for (const Node* link : std::views::reverse(chain) | std::views::drop(1)) {
      std::vector<Input> inputs = InputsOf(*link);
      inputs[std::ranges::find_if(link->inputs, Varies) - link->inputs.begin()] = gate;
      gate = AddNodeLike(*link, inputs, link->attrs);
    }
    return {Mul(both[0], gate)};
  }
  return {};
}

}  // namespace weir
