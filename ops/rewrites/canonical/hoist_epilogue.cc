#include <ranges>

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/epilogue.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/canonical/layer.h"
#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

constexpr size_t kMostViews = 4;

// Whether `operand` spans exactly the last axes of `viewed` into which the channels were split.
bool IsPerChannel(Value operand, const Shape& viewed, int64_t channels) {
  const Shape& shape = operand.shape();
  if (!operand.constant() || shape.rank() > viewed.rank() || shape.num_elements() != channels) {
    return false;
  }
  int first = 0;
  while (first + 1 < shape.rank() && shape[first] == 1) ++first;
  return AxesFrom(shape, first) == AxesFrom(viewed, viewed.rank() - shape.rank() + first);
}

// A convolution along one axis is an image's that is then squeezed.
Edit HoistResidual(Value viewed, Value residual, const Uses& uses) {
  const Node* squeeze = uses.Sole(viewed, "Squeeze");
  if (squeeze == nullptr || residual.constant() || viewed.shape().rank() != 3 ||
      residual.shape().rank() != 3 || !MatchLayer(squeeze->inputs[0], uses))
    return {};
  const auto& axes = squeeze->params.as<std::vector<int64_t>>();
  if (axes.size() != 1) return {};
  return {Squeeze(squeeze->input(0) + ExpandDims(residual.output(), axes[0]), axes)};
}

}  // namespace

Edit HoistEpilogue(const Node& node, const Uses& uses) {
  const bool commutes = node.Is("AddV2") || node.Is("Mul");
  const bool binary = commutes || AddsChannelsLast(node);
  if (!binary && ActivationOf(node.op_name) == Activation::kNone) return {};
  for (int i = 0; i < 2 && node.Is("AddV2"); ++i) {
    if (Edit edit = HoistResidual(node.inputs[i], node.inputs[1 - i], uses); !edit.empty())
      return edit;
  }
  const int side = commutes && node.inputs[0].constant() ? 1 : 0;

  std::vector<const Node*> views;
  Value source = node.inputs[side];
  while (views.size() < kMostViews && source.node->op->traits.view && uses.Count(source) == 1) {
    views.push_back(source.node);
    source = source.node->inputs[0];
  }
  if (views.empty()) return {};
  const Node* sum = binary ? nullptr : uses.Sole(source, "AddV2");  // Of a layer and its residual.
  if (!MatchLayer(sum != nullptr ? sum->inputs[0] : source, uses)) return {};

  std::vector<Input> inputs = {source.output()};
  if (binary) {
    const Value operand = node.inputs[1 - side];
    if (!IsPerChannel(operand, node.inputs[side].shape(), source.shape().sizes().back())) return {};
    inputs.emplace_back(Reshape(operand.output(), {-1}));
  }
  Output result = AddNodeLike(node, inputs, node.attrs);
  for (const Node* view : std::views::reverse(views)) {
    inputs = InputsOf(*view);
    inputs[0] = result;
    result = AddNodeLike(*view, inputs, view->attrs);
  }
  return {result};
}

}  // namespace weir
