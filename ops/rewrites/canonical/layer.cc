#include "weir/ops/rewrites/canonical/layer.h"

#include "weir/ops/elementwise.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

bool IsDenseOverBatch(const Node& node) {
  return node.Is("BatchMatMulV2") && node.inputs[1].constant() &&
         node.inputs[1].shape().rank() == 2;
}

}  // namespace

std::optional<Layer> MatchLayer(Value value, const Uses& uses) {
  std::optional<Value> bias;
  if (uses.Count(value) == 1 && AddsChannelsLast(*value.node) && value.node->inputs[1].constant()) {
    bias = value.node->inputs[1];
    value = value.node->inputs[0];
  }
  // An NCHW convolution never gets here, as it has become a transpose.
  const Node& linear = *value.node;
  if (uses.Count(value) != 1 || !(IsLinear(linear) || IsDenseOverBatch(linear)))
    return std::nullopt;
  const Shape& shape = value.shape();
  if (shape[shape.rank() - 1] == kAny) return std::nullopt;
  return Layer{&linear, bias};
}

bool AddsChannelsLast(const Node& node) {
  return node.Is("BiasAdd") && node.params.as<BiasAddOptions>().format == kNHWC;
}

}  // namespace weir
