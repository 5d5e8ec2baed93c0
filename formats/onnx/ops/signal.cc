// Window functions and Fourier transforms. A complex number is a last axis of two.

#include <numbers>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/gather.h"
#include "weir/ops/matmul.h"

namespace weir::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// The window a - b cos(t) + c cos(2t), over one turn.
Lowered CosineWindow(Call& call, double a, double b, double c) {
  WEIR_ASSIGN_OR_RETURN(const DType dtype, call.Type("output_datatype", kFloat32));
  const Output size = CastTo(AsScalar(call.input(0)), kInt64);
  const Output period = Cast(call.Flag("periodic", true) ? size : size - 1, kFloat64);
  const Output angles = Cast(Iota(call, size), kFloat64) * kTurn / period;
  return CastTo(a - Cos(angles) * b + Cos(angles * 2) * c, dtype);
}

Lowered LowerHammingWindow(Call& call) {
  if (call.opset() < 29) return CosineWindow(call, 25.0 / 46, 21.0 / 46, 0);
  return CosineWindow(call, call.Float("alpha", 0.54F), call.Float("beta", 0.46F), 0);
}

// The first `count` frequencies of the transform of length `length` along the last axis but one, as
// a product with a matrix. That takes quadratic time, which suits the short frames of audio.
Output Transform(const Call& call, const Output& x, const Output& length, const Output& count,
                 bool inverse) {
  const Output samples = Minimum(Dim(x, -2), length), parts = Dim(x, -1);
  const Output steps = FloorMod(ExpandDims(Iota(call, samples), 1) * Iota(call, count), length);
  const Output angles = Cast(steps, kFloat64) * (inverse ? kTurn : -kTurn) / Cast(length, kFloat64);
  const Output cos = Cos(angles), sin = Sin(angles);
  // [samples, parts, frequencies, 2]
  Output matrix = Stack({Stack({cos, sin}, -1), Stack({-sin, cos}, -1)}, 1);
  matrix = SliceAlong(call, inverse ? matrix / Cast(length, kFloat64) : matrix, 1, call.Scalar(0),
                      parts);
  const Output signal = SliceAlong(call, x, x.shape().rank() - 2, call.Scalar(0), samples);
  const Output product =
      MatMul(Reshaped(call, signal, Stack({Prod(Dims(x, 0, -2), 0), samples * parts})),
             Reshaped(call, CastTo(matrix, x.dtype()), Stack({samples * parts, count * 2})));
  return Reshaped(call, product, Join({Dims(x, 0, -2), count, call.Scalar(2)}));
}

Output OneSide(const Output& length) { return FloorDiv(length, 2) + 1; }

Lowered LowerDft(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(0), 2));
  const bool inverse = call.Flag("inverse"), one_sided = call.Flag("onesided");
  if (inverse && one_sided) return Unimplemented("that is inverse and one-sided");
  const std::optional<Ints> given = call.has(2)
                                        ? call.Integers(AsScalar(call.input(2)))
                                        : Ints{call.Int("axis", call.opset() < 20 ? 1 : -2)};
  if (!given) return Unimplemented("along an axis that is not a constant");
  WEIR_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given->front(), rank));
  if (axis == rank - 1) return InvalidArgument("its axis is that of the real and imaginary parts");
  const Output x = MoveAxis(Widened(call.input(0)), axis, rank - 2);
  WEIR_RETURN_IF_ERROR(x.status());
  const Output length = call.has(1) ? CastTo(AsScalar(call.input(1)), kInt64) : Dim(x, -2);
  const Output y = Transform(call, x, length, one_sided ? OneSide(length) : length, inverse);
  return CastTo(MoveAxis(y, rank - 2, axis), call.input(0).dtype());
}

Lowered LowerStft(Call& call) {
  Output x = Widened(call.input(0));
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 2));
  if (rank == 2) x = ExpandDims(x, 2);
  const Output step = CastTo(AsScalar(call.input(1)), kInt64);
  const Output length = call.has(3)   ? CastTo(AsScalar(call.input(3)), kInt64)
                        : call.has(2) ? Dim(call.input(2), 0)
                                      : Dim(x, 1);
  const Output starts = Iota(call, FloorDiv(Dim(x, 1) - length, step) + 1) * step;
  Output frames =
      Gather(Knowing(x, Shape::UnknownSizes(3)), ExpandDims(starts, 1) + Iota(call, length), {1});
  if (call.has(2)) frames = frames * AlongAxis(Widened(call.input(2)), 0, 2);
  WEIR_RETURN_IF_ERROR(frames.status());
  const Output count = call.Flag("onesided", true) ? OneSide(length) : length;
  return CastTo(Transform(call, frames, length, count, /*inverse=*/false), call.input(0).dtype());
}

constexpr OpRow kSignalRows[] = {
    {"BlackmanWindow", 1, [](Call& call) { return CosineWindow(call, 0.42, 0.5, 0.08); }},
    {"DFT", {1, 3}, LowerDft},
    {"HammingWindow", 1, LowerHammingWindow},
    {"HannWindow", 1, [](Call& call) { return CosineWindow(call, 0.5, 0.5, 0); }},
    {"STFT", {2, 4}, LowerStft},
};

}  // namespace

std::span<const OpRow> SignalRows() { return kSignalRows; }

}  // namespace weir::onnx
