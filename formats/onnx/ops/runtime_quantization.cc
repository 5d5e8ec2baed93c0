// ONNX Runtime's own ops on quantised tensors, in the domain com.microsoft.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/products.h"
#include "weir/formats/onnx/ops/quantization.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/image_format.h"

namespace weir::onnx {
namespace {

constexpr int64_t kOpset = 19;  // Of the standard ops that these follow.

// Most of the QLinear ops are a standard one between dequantising and quantising.
Lowered Between(Call& call, std::string_view op, int64_t opset, std::initializer_list<int> tensors,
                int result_scale, bool channels_last = false) {
  std::vector<Output> inputs;
  for (const int tensor : tensors) {
    WEIR_ASSIGN_OR_RETURN(inputs.emplace_back(), DequantizedInput(call, tensor));
  }
  int rank = 0;
  if (channels_last) {
    WEIR_ASSIGN_OR_RETURN(rank, KnownRank(inputs[0], 3));
    inputs[0] = ToNchw(inputs[0], rank);
  }
  WEIR_ASSIGN_OR_RETURN(const Outputs y, call.Delegate(op, opset, inputs));
  WEIR_ASSIGN_OR_RETURN(
      Output bytes, QuantizedResult(call, channels_last ? ToNhwc(y[0], rank) : y[0], result_scale,
                                    call.input(*tensors.begin()).dtype()));
  return bytes;
}

std::string_view PlainOp(const Call& call) {
  return call.op().substr(std::size("com.microsoft.QLinear") - 1);
}

Lowered LowerQLinearUnary(Call& call) { return Between(call, PlainOp(call), kOpset, {0}, 3); }
Lowered LowerQLinearBinary(Call& call) { return Between(call, PlainOp(call), kOpset, {0, 3}, 6); }
Lowered LowerQLinearPool(Call& call) {
  return Between(call, PlainOp(call), kOpset, {0}, 3, call.Flag("channels_last"));
}

Lowered LowerQLinearSoftmax(Call& call) {
  const auto opset = call.Required<int64_t>("opset");
  // Unlike the standard op's before opset 13, its axis is the last by default.
  return Between(call, "Softmax", call.has("axis") ? opset : kOpset, {0}, 3);
}

Lowered LowerQLinearConcat(Call& call) {
  if (call.num_inputs() % 3 != 2)
    return InvalidArgument("each tensor must come with a scale and a zero point");
  std::vector<Output> pieces;
  for (int i = 2; i < call.num_inputs(); i += 3) {
    WEIR_ASSIGN_OR_RETURN(pieces.emplace_back(), DequantizedInput(call, i));
  }
  WEIR_ASSIGN_OR_RETURN(const Outputs y, call.Delegate("Concat", kOpset, pieces));
  WEIR_ASSIGN_OR_RETURN(Output bytes, QuantizedResult(call, y[0], 0, kUInt8));
  return bytes;
}

Lowered LowerQLinearWhere(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Output a, DequantizedInput(call, 1));
  WEIR_ASSIGN_OR_RETURN(const Output b, DequantizedInput(call, 4));
  WEIR_ASSIGN_OR_RETURN(Output bytes,
                        QuantizedResult(call, Select(call.input(0), a, b), 7, kUInt8));
  return bytes;
}

// These two came before the standard ones took 16 and 4 bits.
Lowered LowerOwnPair(Call& call) {
  std::vector<Output> inputs = {call.input(0), call.input(1)};
  if (call.has(2)) inputs.push_back(call.input(2));
  return call.Delegate(call.op().substr(call.op().rfind('.') + 1), kOpset, inputs);
}

Output Given(const Call& call, int input) { return call.has(input) ? call.input(input) : Output(); }

Lowered LowerQGemm(Call& call) {
  const auto factor = [&](int input, std::string_view transposed) {
    const Output matrix = Knowing(call.input(input), {kAny, kAny});
    return call.Flag(transposed) ? Transpose(matrix, {1, 0}) : matrix;
  };
  WEIR_ASSIGN_OR_RETURN(const Output a, DequantizedInput(call, 0));
  WEIR_ASSIGN_OR_RETURN(const Output scales, ScaleIn(call, 4));
  const Output b = Dequantized(factor(3, "transB"), scales, ZeroIn(call, 5));
  Output y = MatMul(a, b, {.transpose_a = call.Flag("transA")});
  if (call.has(6))
    y = y + Cast(call.input(6), kFloat32) * (AsScalar(CastTo(call.input(1), kFloat32)) * scales);
  y = y * call.Float("alpha", 1);
  if (!call.has(7)) return y;
  WEIR_ASSIGN_OR_RETURN(Output bytes, QuantizedResult(call, y, 7, call.input(0).dtype()));
  return bytes;
}

Lowered Rescaled(Call& call, const Output& sums, const Output& a_scale, int b_scale, int bias) {
  WEIR_ASSIGN_OR_RETURN(const Output scales, ScaleIn(call, b_scale));
  const Output y = Cast(sums, kFloat32) * (a_scale * scales);
  return CastTo(call.has(bias) ? y + CastTo(call.input(bias), kFloat32) : y,
                call.input(b_scale).dtype());
}

Lowered LowerDynamicQuantizeMatMul(Call& call) {
  const std::vector<Output> a = DynamicQuantize(call.input(0));
  return Rescaled(call, IntegerProduct(a[0], a[2], call.input(1), Given(call, 3)), a[1], 2, 4);
}

Lowered LowerMatMulIntegerToFloat(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Output scale, ScaleIn(call, 2));
  return Rescaled(call,
                  IntegerProduct(call.input(0), Given(call, 4), call.input(1), Given(call, 5)),
                  scale, 3, 6);
}

// The weights are widened, and the states are not rounded. They are LSTM's, but transposed.
Lowered LowerDynamicQuantizeLstm(Call& call) {
  constexpr int kLstmInputs = 8;
  std::vector<Output> inputs(kLstmInputs);
  for (int i = 0; i < kLstmInputs; ++i) inputs[i] = Given(call, i);
  for (const int weights : {1, 2}) {
    const int first = kLstmInputs + 2 * (weights - 1);
    const auto by_column = [&](const Output& parameter) {
      return Reshape(parameter, Join({Dim(call.input(weights), 0), call.Vector({1, -1})}));
    };
    WEIR_ASSIGN_OR_RETURN(const Output scales, ScaleIn(call, first));
    inputs[weights] = Transpose(Dequantized(call.input(weights), by_column(scales),
                                            by_column(CastTo(call.input(first + 1), kFloat32))),
                                {0, 2, 1});
  }
  return call.Delegate("LSTM", kOpset, inputs);
}

constexpr OpRow kRuntimeQuantizationRows[] = {
    {"com.microsoft.DequantizeLinear", {2, 3}, LowerOwnPair},
    {"com.microsoft.DynamicQuantizeLSTM", {3, 12}, LowerDynamicQuantizeLstm},
    {"com.microsoft.DynamicQuantizeMatMul", {3, 5}, LowerDynamicQuantizeMatMul},
    {"com.microsoft.MatMulIntegerToFloat", {4, 7}, LowerMatMulIntegerToFloat},
    {"com.microsoft.QGemm", {6, 9}, LowerQGemm},
    {"com.microsoft.QLinearAdd", {2, 8}, LowerQLinearBinary},
    {"com.microsoft.QLinearAveragePool", {2, 5}, LowerQLinearPool},
    {"com.microsoft.QLinearConcat", {5, kMany}, LowerQLinearConcat},
    {"com.microsoft.QLinearGlobalAveragePool", 5, LowerQLinearPool},
    {"com.microsoft.QLinearLeakyRelu", {2, 5}, LowerQLinearUnary},
    {"com.microsoft.QLinearMul", {2, 8}, LowerQLinearBinary},
    {"com.microsoft.QLinearSigmoid", {2, 5}, LowerQLinearUnary},
    {"com.microsoft.QLinearSoftmax", {2, 5}, LowerQLinearSoftmax},
    {"com.microsoft.QLinearWhere", 9, LowerQLinearWhere},
    {"com.microsoft.QuantizeLinear", {2, 3}, LowerOwnPair},
};

}  // namespace

std::span<const OpRow> RuntimeQuantizationRows() { return kRuntimeQuantizationRows; }

}  // namespace weir::onnx
