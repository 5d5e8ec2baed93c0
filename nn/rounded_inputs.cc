#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/graph/names.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"
#include "weir/nn/retrofit.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/quantization.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/reshape.h"

namespace weir::nn {
namespace {

// What `value` is before any nodes that only name it, and before the first of each of these ops in
// turn.
Value Behind(Value value, std::initializer_list<std::string_view> ops) {
  for (const std::string_view op : ops) {
    value = Unnamed(value);
    if (value.node->Is(op)) value = value.node->inputs[0];
  }
  return Unnamed(value);
}

// Dequantize(Quantize(x)) => x, within the range of the bytes. Converters leave ReLU to that.
Output WithinRange(const Node& dequantize) {
  const Node& quantize = *Unnamed(dequantize.inputs[0]).node;
  if (!quantize.Is("_QuantizeLinear") || quantize.inputs[0].constant() != nullptr) return {};
  const auto &in = quantize.params.as<Quantization>(), &out = dequantize.params.as<Quantization>();
  if (in.scale != out.scale || in.zero != out.zero) return {};
  const PartOfLayer scope(dequantize, "floats");
  const auto level = [&](int byte) { return static_cast<double>(byte - in.zero) * in.scale; };
  return Minimum(Maximum(quantize.input(0), level(in.low)), level(in.high));
}

// Cast(MatMul(bytes of x, w)) * (scale of x * scales) => MatMul(x, Cast(w) * scales).
Output InFloats(Value sums, Value factor) {
  const Node &product = *Behind(sums, {"Cast"}).node, &both = *Unnamed(factor).node;
  if ((!product.Is("BatchMatMulV2") && !product.Is("MatMul")) || !both.Is("Mul") ||
      product.inputs[1].shape().rank() != 2)
    return {};
  const Node& rounding = *Behind(product.inputs[0], {"Sub", "Cast"}).node;
  const int own = Behind(both.inputs[0], {"Reshape"}) == Value{&rounding, 1} ? 0 : 1;
  const Value scales = both.inputs[1 - own];
  if (!rounding.Is("_DynamicQuantize") ||
      Behind(both.inputs[own], {"Reshape"}) != Value{&rounding, 1} || scales.shape().rank() > 1)
    return {};
  const PartOfLayer scope(product, "floats");
  return BatchMatMul(rounding.input(0), Cast(product.input(1), kFloat32) * scales.output());
}

Output Unrounded(const Node& node) {
  if (node.Is("_DequantizeLinear")) return WithinRange(node);
  if (!node.Is("Mul")) return {};
  const Output first = InFloats(node.inputs[0], node.inputs[1]);
  return GraphAccess::IsUnset(first) ? InFloats(node.inputs[1], node.inputs[0]) : first;
}

}  // namespace

Result<Graph> WithoutRoundedInputs(const Graph& graph) {
  WEIR_ASSIGN_OR_RETURN(Editor editor, Editor::Of(graph));
  for (const Node* node : GraphAccess::State(editor.graph())->nodes()) {
    const Output floats = node->inferred ? Unrounded(*node) : Output();
    if (GraphAccess::IsUnset(floats)) continue;
    const PartOfLayer scope(*node, "floats");
    WEIR_RETURN_IF_ERROR(editor.Redefine(*node, Identity(floats)));
  }
  return editor.Finish();
}

Status CheckGradientsPass(const Graph& graph) {
  absl::flat_hash_set<const Node*> trained;
  const auto is_trained = [&](Value input) { return trained.contains(input.node); };
  for (const Node* node : PostOrder(GraphAccess::State(graph)->nodes()).nodes) {
    if (!node->inferred || node->op == nullptr || node->op->traits.shape_only) continue;
    if (IsVariable(*node) ? !InfoOf(*node).trainable
                          : std::ranges::none_of(node->inputs, is_trained))
      continue;
    if (node->Is("_QuantizeLinear") || node->Is("_DynamicQuantize")) {
      return node->Blame(
          Unimplemented("no gradient passes its rounding to bytes. Use the model in floats, or "
                        "with only its weights quantised."));
    }
    trained.insert(node);
  }
  return {};
}

}  // namespace weir::nn
