#include <algorithm>
#include <cmath>

#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/matmul.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/canonical/layer.h"
#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

// `operand` as a vector over the last axis of `shape`, if broadcasting it amounts to that. Folding
// would turn infinities into NaNs, so the elements, or with `invert` their reciprocals, are finite.
std::optional<Output> PerChannel(Value operand, const Shape& shape, bool invert) {
  const int64_t channels = shape[shape.rank() - 1];
  const Shape& sizes = operand.shape();
  if (!operand.constant() || sizes.rank() > shape.rank()) return std::nullopt;
  const int64_t count = sizes.num_elements();
  if (count != 1 && (count != channels || sizes[sizes.rank() - 1] != channels)) return std::nullopt;
  const std::optional<std::vector<double>> values = RealsOf(operand);
  const auto finite = [&](double x) {
    return std::isfinite(static_cast<float>(invert ? 1 / x : x));
  };
  if (!values || !std::ranges::all_of(*values, finite)) return std::nullopt;
  const Output vector =
      Reshape(operand.output(), {-1}) + Tensor::Zeros(operand.dtype(), {channels});
  return invert ? 1 / vector : vector;
}

Output WithShift(const Layer& layer, const Output& shift) {
  return BiasAdd(Value{layer.linear}.output(), layer.bias ? layer.bias->output() + shift : shift);
}

Output Scaled(const Layer& layer, const Output& scale) {
  const Node& linear = *layer.linear;
  std::vector<int64_t> sizes = {-1};
  if (linear.Is("DepthwiseConv2dNative")) {
    sizes = {linear.inputs[1].shape()[2], linear.inputs[1].shape()[3]};
  } else if (!IsConv(linear) && linear.params.as<MatMulOptions>().transpose_b) {
    sizes = {-1, 1};
  }
  const Output scaled =
      AddNodeLike(linear, {linear.input(0), linear.input(1) * Reshape(scale, sizes)}, linear.attrs);
  return layer.bias ? BiasAdd(scaled, layer.bias->output() * scale) : scaled;
}

}  // namespace

Edit FoldAffine(const Node& node, const Uses& uses) {
  const bool commutes = node.Is("Mul") || node.Is("AddV2");
  const bool scales = node.Is("Mul") || node.Is("RealDiv");
  if (!commutes && !scales && !node.Is("Sub") && !AddsChannelsLast(node)) return {};
  const int side = commutes && node.inputs[0].constant() ? 1 : 0;
  const std::optional<Layer> layer = MatchLayer(node.inputs[side], uses);
  if (!layer) return {};
  // A lone BiasAdd is already the form that the rest fold into.
  if (scales ? !layer->linear->inputs[1].constant() : node.Is("BiasAdd") && !layer->bias) return {};
  // Only turning a first sum into a bias leaves the rounding as it is.
  if (node.attrs.contains(kKeepsTiesHint) && (scales || layer->bias)) return {};

  const std::optional<Output> operand =
      PerChannel(node.inputs[1 - side], node.inputs[side].shape(), node.Is("RealDiv"));
  if (!operand) return {};
  return {scales ? Scaled(*layer, *operand)
                 : WithShift(*layer, node.Is("Sub") ? -*operand : *operand)};
}

}  // namespace weir
