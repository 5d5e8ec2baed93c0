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
  const Output given = call.has(2) ? CastTo(AsScalar(call.input(2)), kInt64)
                                   : call.Scalar(call.Int("axis", call.opset() < 20 ? 1 : -2));
  const Output axis = FromFront(call, given, call.Scalar(rank)),
               axes = call.Vector(Consecutive(0, rank));
  if (call.Integers(axis) == Ints{rank - 1})
    return InvalidArgument("its axis is that of the real and imaginary parts");
  const Output last = call.Scalar(rank - 2),
               swapped = WithEntries(
                   call, axes, Stack({Gather(call.Vector(Consecutive(0, rank - 1)), axis), last}),
                   Stack({last, axis}));
  const Output x = Transpose(Widened(call.input(0)), swapped);
  WEIR_RETURN_IF_ERROR(x.status());
  const Output length = call.has(1)            ? CastTo(AsScalar(call.input(1)), kInt64)
                        : inverse && one_sided ? (Dim(x, -2) - 1) * 2
                                               : Dim(x, -2);
  const Output y = Transform(x, length, {inverse, one_sided});
  return CastTo(Transpose(y, swapped), call.input(0).dtype());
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

// Triangles between frequencies that are evenly spaced in mels, and then rounded down to bins.
Lowered LowerMelWeightMatrix(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const DType dtype, call.Type("output_datatype", kFloat32));
  const auto real = [&](int input) { return CastTo(AsScalar(call.input(input)), kFloat64); };
  const auto mel = [&](int input) { return Log1p(real(input) / 700); };
  const Output bands = CastTo(AsScalar(call.input(0)), kInt64),
               length = CastTo(AsScalar(call.input(1)), kInt64);
  const auto edges = [&](int shift) {
    const Output mels =
        mel(3) + Cast(Iota(call, bands) + shift, kFloat64) * (mel(4) - mel(3)) / (real(0) + 2);
    return Floor(Expm1(mels) * 700 * (real(1) + 1) / real(2));
  };
  const Output low = edges(0), peak = edges(1), high = edges(2),
               bins = ExpandDims(Cast(Iota(call, FloorDiv(length, 2) + 1), kFloat64), 1);
  const Output slopes = Select(Less(bins, peak), DivNoNan(bins - low, peak - low),
                               DivNoNan(high - bins, high - peak));
  return CastTo(Select(Equal(bins, peak), 1, Relu(slopes)), dtype);
}

constexpr OpRow kSignalRows[] = {
    {"BlackmanWindow", 1, [](Call& call) { return CosineWindow(call, 0.42, 0.5, 0.08); }},
    {"DFT", {1, 3}, LowerDft},
    {"HammingWindow", 1, LowerHammingWindow},
    {"HannWindow", 1, [](Call& call) { return CosineWindow(call, 0.5, 0.5, 0); }},
    {"MelWeightMatrix", 5, LowerMelWeightMatrix},
    {"STFT", {2, 4}, LowerStft},
};

}  // namespace

std::span<const OpRow> SignalRows() { return kSignalRows; }

}  // namespace weir::onnx
