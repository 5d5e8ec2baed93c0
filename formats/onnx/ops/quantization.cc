// Quantised tensors. Their arithmetic is done in floats, for which Weir has fast kernels.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/products.h"
#include "weir/ops/gather.h"

namespace weir::onnx {
namespace {

// A scale or a zero point, to broadcast with `x`. It has one element, or one for each slice along
// the axis, or one for each block of those.
Result<Output> LinedUp(Call& call, const Output& x, const Output& parameter) {
  const int64_t given_axis = call.Int("axis", 1), block = call.Int("block_size", 0);
  if (parameter.shape().num_elements() == 1 || call.opset() < 13) return AsScalar(parameter);
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(x, given_axis));
  if (block <= 0) return AlongAxis(parameter, axis, x.shape().rank());
  return Gather(parameter, FloorDiv(Iota(call, Dim(x, axis)), block), {axis});
}

// Rounds what has been divided by its scale. `zero` is float32.
Output Quantized(const Output& scaled, const Output& zero, DType dtype) {
  return Saturate(CastTo(Round(scaled), kFloat32) + zero, dtype);
}

Output FloatOrZero(const Call& call, int input) {
  return call.has(input) ? CastTo(call.input(input), kFloat32) : Const(call.graph(), 0.0);
}

Lowered LowerQuantizeLinear(Call& call) {
  const Output x = call.input(0);
  call.Ignore("saturate");  // It concerns only floats of 8 bits.
  WEIR_ASSIGN_OR_RETURN(const DType dtype,
                        call.Type("output_dtype", call.has(2) ? call.input(2).dtype() : kUInt8));
  const DType of_scale = call.input(1).dtype();
  WEIR_ASSIGN_OR_RETURN(const DType precision,
                        call.Type("precision", kFloats.contains(of_scale) ? of_scale : kFloat32));
  WEIR_ASSIGN_OR_RETURN(const Output scale, LinedUp(call, x, CastTo(call.input(1), precision)));
  WEIR_ASSIGN_OR_RETURN(const Output zero, LinedUp(call, x, FloatOrZero(call, 2)));
  return Quantized(CastTo(x, precision) / scale, zero, dtype);
}

Lowered LowerDequantizeLinear(Call& call) {
  Output x = CastTo(call.input(0), kFloat32);
  WEIR_ASSIGN_OR_RETURN(const DType dtype, call.Type("output_dtype", call.input(1).dtype()));
  WEIR_ASSIGN_OR_RETURN(const Output scale, LinedUp(call, x, CastTo(call.input(1), kFloat32)));
  if (call.has(2)) {
    WEIR_ASSIGN_OR_RETURN(const Output zero, LinedUp(call, x, FloatOrZero(call, 2)));
    x = x - zero;
  }
  return CastTo(x * scale, dtype);
}

Lowered LowerDynamicQuantizeLinear(Call& call) {
  const Output x = call.input(0), all = Reshape(x, {-1});
  const Output low = Minimum(Min(all, 0), 0), high = Maximum(Max(all, 0), 0);
  const Output scale = Select(Equal(low, high), 1, (high - low) / 255);
  const Output zero = Saturate(Round(-low / scale), kUInt8);
  return Outputs{Quantized(x / scale, Cast(zero, kFloat32), kUInt8), scale, zero};
}

// A vector of parameters for the left factor has one for each of its rows.
Output PerRow(const Output& parameter) {
  const bool is_vector = parameter.shape().rank() == 1 && parameter.shape()[0] != 1;
  return is_vector ? ExpandDims(parameter, 1) : parameter;
}

// The int32 product of two matrices of whole float32s in [-255, 255]. A sum of 256 of their
// products stays below 2^24 and so is exact, and the depth is taken that much at a time.
Output ExactProduct(const Output& a, const Output& b) {
  constexpr int64_t kExactDepth = 256, kMostParts = 256;
  const int a_rank = a.shape().rank(), b_rank = b.shape().rank();
  const int64_t depth = b_rank < 2 ? kAny : b.shape()[b_rank - 2];
  if (a_rank < 1 || depth == kAny || depth > kExactDepth * kMostParts) {
    return MatrixProduct(Cast(a, kInt32), Cast(b, kInt32));
  }
  if (depth <= kExactDepth) return Cast(MatrixProduct(a, b), kInt32);
  Output sum;
  for (int64_t first = 0; first < depth; first += kExactDepth) {
    const int64_t end = first + kExactDepth < depth ? first + kExactDepth : kEnd;
    const Output part = Cast(
        MatrixProduct(SliceAlong(a, a_rank - 1, first, end), SliceAlong(b, b_rank - 2, first, end)),
        kInt32);
    sum = first == 0 ? part : sum + part;
  }
  return sum;
}

Output IntegerProduct(const Call& call, int a, int a_zero, int b, int b_zero) {
  return ExactProduct(FloatOrZero(call, a) - PerRow(FloatOrZero(call, a_zero)),
                      FloatOrZero(call, b) - FloatOrZero(call, b_zero));
}

Lowered LowerMatMulInteger(Call& call) { return IntegerProduct(call, 0, 2, 1, 3); }

// The two QLinear ops take a tensor, a scale and a zero point for each factor, and then the scale
// and the zero point of the result.
Output Requantized(const Call& call, const Output& sums, const Output& scales) {
  return Quantized(CastTo(sums, kFloat32) * (scales / FloatOrZero(call, 6)), FloatOrZero(call, 7),
                   call.input(7).dtype());
}

Lowered LowerQLinearMatMul(Call& call) {
  return Requantized(call, IntegerProduct(call, 0, 2, 3, 5),
                     PerRow(FloatOrZero(call, 1)) * FloatOrZero(call, 4));
}

Result<Output> IntegerConvolution(Call& call, int x_zero, int filter, int filter_zero, DType dtype,
                                  const Output& bias) {
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(filter), 3));
  const Output x = FloatOrZero(call, 0) - AsScalar(FloatOrZero(call, x_zero));
  const Output taps =
      FloatOrZero(call, filter) - AlongAxis(FloatOrZero(call, filter_zero), 0, rank);
  return Convolve(call, CastTo(x, dtype), CastTo(taps, dtype), bias);
}

// Its sums must be exact, which only float64 promises.
Lowered LowerConvInteger(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Output sums, IntegerConvolution(call, 2, 1, 3, kFloat64, Output()));
  return Cast(sums, kInt32);
}

Lowered LowerQLinearConv(Call& call) {
  const Output bias = call.has(8) ? FloatOrZero(call, 8) : Output();
  WEIR_ASSIGN_OR_RETURN(const Output sums, IntegerConvolution(call, 2, 3, 5, kFloat32, bias));
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(sums));
  return Requantized(call, sums, AlongAxis(FloatOrZero(call, 1) * FloatOrZero(call, 4), 1, rank));
}

constexpr OpRow kQuantizationRows[] = {
    {"ConvInteger", {2, 4}, LowerConvInteger},
    {"DequantizeLinear", {2, 3}, LowerDequantizeLinear},
    {"DynamicQuantizeLinear", 1, LowerDynamicQuantizeLinear},
    {"MatMulInteger", {2, 4}, LowerMatMulInteger},
    {"QLinearConv", {8, 9}, LowerQLinearConv},
    {"QLinearMatMul", 8, LowerQLinearMatMul},
    {"QuantizeLinear", {2, 3}, LowerQuantizeLinear},
};

}  // namespace

std::span<const OpRow> QuantizationRows() { return kQuantizationRows; }

}  // namespace weir::onnx
