#include "weir/quantize/layers.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "weir/graph/op_def.h"
#include "weir/graph/order.h"
#include "weir/ops/gather.h"
#include "weir/ops/matmul.h"

namespace weir {
namespace {

using NodeSet = absl::flat_hash_set<const Node*>;

NodeSet FixedNodes(const Graph& graph) {
  NodeSet fixed;
  for (const Node* node : PostOrder(GraphAccess::State(graph)->nodes()).nodes) {
    const auto is_fixed = [&](Value input) { return fixed.contains(input.node); };
    if (node->op == &kConstOp || (!node->inputs.empty() && !node->op->traits.stateful &&
                                  std::ranges::all_of(node->inputs, is_fixed)))
      fixed.insert(node);
  }
  return fixed;
}

std::optional<WeightedLayer> AsLayer(const Node& node) {
  if (node.Is("Conv2D")) return WeightedLayer{{&node, 1}, 3, 4};
  if (node.Is("DepthwiseConv2dNative")) return WeightedLayer{{&node, 1}, 2, 4};
  if (node.Is("GatherV2") && node.inputs[0].shape().rank() == 2) {
    const ConstantPtr& axis = node.inputs[2].constant();
    if (axis != nullptr && ToIntegers(*axis->held())[0] == 0)
      return WeightedLayer{{&node, 0}, 0, 1};
  }
  if ((!node.Is("MatMul") && !node.Is("BatchMatMulV2")) || node.inputs[1].shape().rank() != 2)
    return std::nullopt;
  const int channel = node.params.as<MatMulOptions>().transpose_b ? 0 : 1;
  return WeightedLayer{{&node, 1}, channel, channel + 1};
}

bool PassesBytesOn(const Node& node) {
  return (node.op->traits.view && node.outputs.size() == 1) || node.Is("Identity") ||
         node.Is("MaxPool") || node.Is("Transpose") || node.Is("Pad");
}

}  // namespace

std::vector<WeightedLayer> FindLayers(const Graph& graph, int64_t fewest) {
  const NodeSet fixed = FixedNodes(graph);
  std::vector<WeightedLayer> layers;
  for (const Node* node : GraphAccess::State(graph)->nodes()) {
    const std::optional<WeightedLayer> layer = fixed.contains(node) ? std::nullopt : AsLayer(*node);
    const Value weights = layer ? layer->weights.value() : Value();
    if (layer && fixed.contains(weights.node) && weights.dtype() == kFloat32 &&
        weights.shape().num_elements() >= fewest)
      layers.push_back(*layer);
  }
  return layers;
}

std::vector<Edge> FindByteEdges(const Graph& graph, std::span<const WeightedLayer> layers) {
  const NodeSet fixed = FixedNodes(graph);
  const auto is_image = [&](Value x) { return x.shape().rank() == 4 && !fixed.contains(x.node); };
  std::vector<Edge> pending, edges;
  for (const WeightedLayer& layer : layers) {
    if (!layer.is_embedding()) pending.push_back({layer.weights.reader, 0});
  }
  NodeSet passed;
  while (!pending.empty()) {
    const Edge edge = pending.back();
    pending.pop_back();
    const Node* source = edge.value().node;
    if (PassesBytesOn(*source)) {
      if (passed.insert(source).second) pending.push_back({source, 0});
      continue;
    }
    edges.push_back(edge);
    while (source->Is("Relu") || source->Is("Relu6") || source->Is("Identity"))
      source = source->inputs[0].node;
    const int terms = source->Is("AddV2")      ? 2
                      : source->Is("ConcatV2") ? static_cast<int>(source->inputs.size()) - 1
                                               : 0;
    if (!std::ranges::all_of(std::span(source->inputs).first(terms), is_image) ||
        !passed.insert(source).second)
      continue;
    for (int i = 0; i < terms; ++i) pending.push_back({source, i});
  }
  return edges;
}

}  // namespace weir
