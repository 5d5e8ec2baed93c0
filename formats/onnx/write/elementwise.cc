#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>

#include "weir/core/dtype_table.h"
#include "weir/formats/onnx/write/writer.h"
#include "weir/graph/numbers.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/quantization.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"

namespace weir::onnx::write {
namespace {

// The result has the order of the first input that is at hand in another.
Written Map(Writer& writer, const Node& node, std::string_view op, Attributes attributes = {},
            const Names& more = {}) {
  const auto has_rank = [](Value input) { return input.shape().has_rank(); };
  Order order;
  for (const Value& input : node.inputs) {
    if (order.empty() && std::ranges::all_of(node.inputs, has_rank) &&
        input.shape().rank() == node.outputs[0].shape.rank())
      order = writer.OrderOf(input);
  }
  Names inputs;
  for (const Value& input : node.inputs) inputs.push_back(Aligned(writer, input.output(), order));
  inputs.insert(inputs.end(), more.begin(), more.end());
  return {{writer.Add(op, std::move(inputs), std::move(attributes)), order}};
}

Written SameName(Writer& writer, const Node& node) { return Map(writer, node, node.op_name); }

bool TakesFloats(const Node& node) { return kFloats.contains(node.inputs.back().dtype()); }

std::string Number(Writer& writer, const Node& node, double value, DType dtype) {
  return writer.Of(
      Const(GraphAccess::GraphOf(node), *ConvertNumbers(Tensor::Scalar(value), dtype)));
}

Written Shift(Writer& writer, const Node& node) {
  if (RowOf(node.inputs[0].dtype()).kind != DTypeKind::kUnsigned) return {};
  return Map(writer, node, "BitShift", {{"direction", node.Is("LeftShift") ? "LEFT" : "RIGHT"}});
}

Written Rescale(Writer& writer, const Node& node) {
  const auto& [scale, zero, low, high] = node.params.as<Quantization>();
  const bool rounds = node.inputs[0].dtype() == kFloat32;
  if (rounds && high - low != 255) return {};
  return Map(writer, node, node.op_name.substr(1), {},
             {Number(writer, node, scale, kFloat32),
              Number(writer, node, zero, rounds ? node.outputs[0].dtype : node.inputs[0].dtype())});
}

// (Cast(bytes) - zeros) * scales, for weights with a scale for each channel. Runtimes multiply in
// integers only if they find a DequantizeLinear, and would otherwise round the weights anew.
Written WriteMul(Writer& writer, const Node& node) {
  const Node &first = *node.inputs[0].node, &cast = first.Is("Sub") ? *first.inputs[0].node : first;
  const Value scales = node.inputs[1];
  const Shape& shape = node.outputs[0].shape;
  const auto is_small = [&](Value value) {
    return value.constant() && value.constant()->held() && value.dtype() == kFloat32 &&
           value.shape().rank() <= shape.rank();
  };
  if (!cast.Is("Cast") || !cast.inputs[0].constant() ||
      !kByteIntegers.contains(cast.inputs[0].dtype()) || cast.inputs[0].shape() != shape ||
      !is_small(scales)) {
    return Map(writer, node, "Mul");
  }
  const DType dtype = cast.inputs[0].dtype();
  const Shape& own = scales.shape();
  const auto axis = std::ranges::find(own, own.num_elements());
  Output zeros = Const(GraphAccess::GraphOf(node), 0.0);
  if (first.Is("Sub")) {
    const Value given = first.inputs[1];
    const auto is_byte = [&](float zero) {
      return zero == std::floor(zero) && 0 <= zero + (dtype == kInt8 ? 128 : 0) &&
             zero + (dtype == kInt8 ? 128 : 0) < 256;
    };
    const bool fits = is_small(given) && (given.shape() == own || given.shape().rank() == 0) &&
                      std::ranges::all_of(*given.constant()->held()->view<float>(), is_byte);
    zeros = fits ? given.output() : Output();
  }
  if (!zeros.ok() || (own.rank() > 0 && axis == own.end())) return Map(writer, node, "Mul");
  const Ints list(own.num_elements() > 1 ? 1 : 0, own.num_elements());
  const Output flat = Reshape(scales.output(), list),
               points =
                   Cast(zeros.shape().rank() == 0 ? BroadcastTo(zeros, list) : Reshape(zeros, list),
                        dtype);
  return {writer.Add("DequantizeLinear",
                     {writer.Of(cast.input(0)), writer.Of(flat), writer.Of(points)},
                     {{"axis", list.empty() ? 0 : axis - own.end()}})};
}

// A bias goes into the Conv that has just been written. The one without it is pruned.
Written WriteAdd(Writer& writer, const Node& node) {
  const auto [image, bias] = std::tie(node.inputs[0], node.inputs[1]);
  const Order order = writer.OrderOf(image);
  const std::vector<Step>& steps = writer.steps().steps;
  const int rank = image.shape().rank(),
            channel_axis = order.empty() ? 1 : static_cast<int>(order[1]),
            own_axis = channel_axis - rank + bias.shape().rank();
  const bool by_channel = bias.constant() && rank >= 3 && bias.shape().rank() <= rank &&
                          own_axis >= 0 && bias.shape()[own_axis] == bias.shape().num_elements() &&
                          bias.shape()[own_axis] == image.shape()[channel_axis];
  if (!by_channel || steps.empty() || steps.back().op != "Conv" ||
      steps.back().inputs.size() != 2 || image.constant())
    return Map(writer, node, "Add");
  Step conv = steps.back();
  if (conv.outputs[0] != writer.Of(image.output(), order)) return Map(writer, node, "Add");
  conv.inputs.push_back(writer.Of(Reshape(bias.output(), {-1})));
  return {{writer.Add("Conv", std::move(conv.inputs), std::move(conv.attributes)), order}};
}

// The numbers are the runtime's own.
Written WriteRandom(Writer& writer, const Node& node) {
  const std::string like = writer.Of(Fill(node.input(0), Tensor::Zeros(node.outputs[0].dtype, {})));
  return {writer.Add(node.Is("RandomUniform") ? "RandomUniformLike" : "RandomNormalLike", {like})};
}

Output FloorModOf(const Output& a, const Output& b) {
  const Output rest = TruncateMod(a, b);
  return Select(LogicalAnd(NotEqual(rest, 0), NotEqual(Less(rest, 0), Less(b, 0))), rest + b, rest);
}

Output FloorDivOf(const Output& a, const Output& b) {
  return kFloats.contains(a.dtype()) ? Floor(a / b) : TruncateDiv(a - FloorMod(a, b), b);
}

// The rounding of 1 + x cancels out.
Output Log1pOf(const Output& x) {
  const Output sum = x + 1, plain = Log(sum);
  return Select(Equal(sum, 1), x, Select(Less(x, 1), plain * (x / (sum - 1)), plain));
}

Output Atan2Of(const Output& y, const Output& x) {
  const Output turn =
      Select(Less(1 / y + y, 0), ScalarLike(x, -std::numbers::pi), ScalarLike(x, std::numbers::pi));
  const Output angle = Select(LogicalAnd(Equal(y, 0), Equal(x, 0)), 0, Atan(y / x));
  return Select(Less(1 / x + x, 0), angle + turn, angle);
}

std::vector<Output> ComposeBiasAdd(const Node& node) {
  Output bias = node.input(1);
  if (AttrOf<std::string>(node, "data_format") == "NHWC") return {node.input(0) + bias};
  if (!node.inputs[0].shape().has_rank()) return {};
  for (int axis = 2; axis < node.inputs[0].shape().rank(); ++axis) bias = ExpandDims(bias, -1);
  return {node.input(0) + bias};
}

// Its condition may be a vector along the first axis.
std::vector<Output> ComposeOldSelect(const Node& node) {
  Output condition = node.input(0);
  const int rank = node.outputs[0].shape.rank(), own = condition.shape().rank();
  if (own == kAny || (own == 1 && rank == kAny)) return {};
  for (int axis = 1; own == 1 && axis < rank; ++axis) condition = ExpandDims(condition, -1);
  return {Select(condition, node.input(1), node.input(2))};
}

// ONNX Runtime's Where takes no bools.
std::vector<Output> SelectBools(const Node& node) {
  return {LogicalOr(LogicalAnd(node.input(0), node.input(1)),
                    LogicalAnd(LogicalNot(node.input(0)), node.input(2)))};
}

std::vector<Output> ComposeAddN(const Node& node) {
  Output sum = node.input(0);
  if (sum.dtype() == kVariant) return {};
  for (int i = 1; i < std::ssize(node.inputs); ++i) sum = sum + node.input(i);
  return {sum};
}

#define WEIR_AS(...) [](Writer& writer, const Node& node) { return Map(writer, node, __VA_ARGS__); }
#define WEIR_IF(test, ...)                                      \
  [](Writer& writer, const Node& node) {                        \
    return (test) ? Map(writer, node, __VA_ARGS__) : Written(); \
  }
#define WEIR_FROM(formula)                                                            \
  [](const Node& node) -> std::vector<Output> {                                       \
    [[maybe_unused]] const Output x = node.input(0), y = node.inputs.back().output(); \
    return {formula};                                                                 \
  }

constexpr WriteRow kElementwiseWriteRows[] = {
    {"Abs", SameName},
    {"Acos", SameName},
    {"Acosh", SameName},
    {"Asin", SameName},
    {"Asinh", SameName},
    {"Atan", SameName},
    {"Atanh", SameName},
    {"BitwiseAnd", SameName},
    {"BitwiseOr", SameName},
    {"BitwiseXor", SameName},
    {"Ceil", SameName},
    {"Cos", SameName},
    {"Cosh", SameName},
    {"Elu", SameName},
    {"Equal", WEIR_IF(AttrOf<bool>(node, "incompatible_shape_error"), "Equal")},
    {"Erf", SameName},
    {"Exp", SameName},
    {"Floor", SameName},
    {"Greater", SameName},
    {"Less", SameName},
    {"Log", SameName},
    {"Mul", WriteMul},
    {"Neg", SameName},
    {"Pow", SameName},
    {"Round", SameName},
    {"Selu", SameName},
    {"Sigmoid", SameName},
    {"Sign", SameName},
    {"Sin", SameName},
    {"Sinh", SameName},
    {"Softplus", SameName},
    {"Softsign", SameName},
    {"Sqrt", SameName},
    {"Sub", SameName},
    {"Tan", SameName},
    {"Tanh", SameName},
    {"AddN", nullptr, ComposeAddN},
    {"AddV2", WriteAdd},
    {"Atan2", nullptr, WEIR_FROM(Atan2Of(x, y))},
    {"BiasAdd", nullptr, ComposeBiasAdd},
    {"Cast",
     WEIR_IF(!AttrOf<bool>(node, "Truncate"), "Cast", {{"to", OnnxType(node.outputs[0].dtype)}})},
    {"DivNoNan", nullptr, WEIR_FROM(Select(Equal(y, 0), 0, x / y))},
    {"Erfc", nullptr, WEIR_FROM(1 - Erf(x))},
    {"Expm1", nullptr, WEIR_FROM(Tanh(x / 2) * (Exp(x) + 1))},
    {"FloorDiv", nullptr, WEIR_FROM(FloorDivOf(x, y))},
    {"FloorMod", WEIR_IF(!TakesFloats(node), "Mod"), WEIR_FROM(FloorModOf(x, y))},
    {"GreaterEqual", WEIR_AS("GreaterOrEqual")},
    {"IsNan", WEIR_AS("IsNaN")},
    {"LeakyRelu", WEIR_AS("LeakyRelu", {{"alpha", AttrOf<float>(node, "alpha")}})},
    {"LeftShift", Shift},
    {"LessEqual", WEIR_AS("LessOrEqual")},
    {"Log1p", nullptr, WEIR_FROM(Log1pOf(x))},
    {"LogicalAnd", WEIR_AS("And")},
    {"LogicalNot", WEIR_AS("Not")},
    {"LogicalOr", WEIR_AS("Or")},
    {"Maximum", WEIR_AS("Max")},
    {"Minimum", WEIR_AS("Min")},
    {"MulNoNan", nullptr, WEIR_FROM(Select(Equal(y, 0), 0, x* y))},
    {"NotEqual", nullptr, WEIR_FROM(LogicalNot(Equal(x, y)))},
    {"RandomStandardNormal", WriteRandom},
    {"RandomUniform", WriteRandom},
    {"RealDiv", WEIR_AS("Div")},
    {"Relu", WEIR_IF(TakesFloats(node), "Relu"), WEIR_FROM(Maximum(x, 0))},
    {"Relu6", WEIR_AS("Clip", {},
                      {Number(writer, node, 0, node.inputs[0].dtype()),
                       Number(writer, node, 6, node.inputs[0].dtype())})},
    {"ReluGrad", nullptr, WEIR_FROM(Select(Greater(y, 0), x, 0))},
    {"RightShift", Shift},
    {"Rsqrt", nullptr, WEIR_FROM(1 / Sqrt(x))},
    {"Select", nullptr, ComposeOldSelect},
    {"SelectV2", WEIR_IF(node.outputs[0].dtype != kBool, "Where"), SelectBools},
    {"SigmoidGrad", nullptr, WEIR_FROM(y * x * (1 - x))},
    {"Square", nullptr, WEIR_FROM(x* x)},
    {"TanhGrad", nullptr, WEIR_FROM(y * (1 - x * x))},
    {"TruncateDiv", WEIR_IF(!TakesFloats(node), "Div"), WEIR_FROM(Floor(Abs(x / y)) * Sign(x / y))},
    {"TruncateMod", WEIR_AS("Mod", {{"fmod", 1}})},
    {"Xdivy", nullptr, WEIR_FROM(Select(Equal(x, 0), 0, x / y))},
    {"Xlogy", nullptr, WEIR_FROM(Select(Equal(x, 0), 0, x* Log(y)))},
    {"_DequantizeLinear", Rescale},
    {"_QuantizeLinear", Rescale},
};

#undef WEIR_AS
#undef WEIR_IF
#undef WEIR_FROM

}  // namespace

std::span<const WriteRow> ElementwiseRows() { return kElementwiseWriteRows; }

}  // namespace weir::onnx::write
