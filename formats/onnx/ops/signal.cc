// Window functions and Fourier transforms. A complex number is a last axis of two.

#include <numbers>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/fused/fourier.h"
#include "weir/ops/gather.h"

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

// Along the last axis but one. An inverse one that is one-sided gives real numbers.
Output Transform(const Output& x, const Output& length, const FourierOptions& options) {
  const Output size = Cast(length, kInt32);
  if (!options.inverse) return Fourier(WithLength(x, -2, size), options);
  const Output sums = options.one_sided ? ExpandDims(RealFromSpectrum(x, size), -1)
                                        : Fourier(WithLength(x, -2, size), options);
  return sums / Cast(length, x.dtype());
}

Lowered LowerDft(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(0), 2));
  const bool inverse = call.Flag("inverse"), one_sided = call.Flag("onesided");
  const std::optional<Ints> given = call.has(2)
                                        ? call.Integers(AsScalar(call.input(2)))
                                        : Ints{call.Int("axis", call.opset() < 20 ? 1 : -2)};
  if (!given) return Unimplemented("along an axis that is not a constant");
  WEIR_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given->front(), rank));
  if (axis == rank - 1) return InvalidArgument("its axis is that of the real and imaginary parts");
  const Output x = MoveAxis(Widened(call.input(0)), axis, rank - 2);
  WEIR_RETURN_IF_ERROR(x.status());
  const Output length = call.has(1)            ? CastTo(AsScalar(call.input(1)), kInt64)
                        : inverse && one_sided ? (Dim(x, -2) - 1) * 2
                                               : Dim(x, -2);
  const Output y = Transform(x, length, {inverse, one_sided});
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
  return CastTo(Fourier(frames, {.one_sided = call.Flag("onesided", true)}), call.input(0).dtype());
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
