// Ops that read an image at places that are given, and the grids of such places.

#include "weir/formats/onnx/ops/sampling.h"

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/gather.h"
#include "weir/ops/image_format.h"
#include "weir/ops/matmul.h"
#include "weir/ops/split.h"

namespace weir::onnx {
namespace {

// Folds `places` into [low, high], as two mirrors would.
Output Reflected(const Output& places, const Output& low, const Output& high) {
  const Output period = (high - low) * 2, phase = FloorMod(places - low, period);
  return Select(Greater(period, 0), low + Minimum(phase, period - phase), low);
}

struct GridSettings {
  std::string mode, padding;
  bool corners = false;
};

// `coordinates` run from -1 to 1 over an axis of `count` cells.
Taps GridTaps(const Call& call, const GridSettings& settings, const Output& coordinates,
              const Output& count) {
  const Output size = Cast(count, coordinates.dtype()), last = size - 1;
  const Output margin = Cast(call.Scalar(!settings.corners), size.dtype()) / 2;
  const Output places = ExpandDims((coordinates + 1) / 2 * (last + margin * 2) - margin, -1);
  const bool cubic = settings.mode.ends_with("cubic");
  const Output offsets = Cast(call.Vector(cubic ? Ints{-1, 0, 1, 2} : Ints{0, 1}), size.dtype());
  const auto inside = [&](Output at) {
    if (settings.padding == "reflection") at = Reflected(at, -margin, last + margin);
    return Select(Greater(at, 0), Minimum(at, last), 0);
  };
  const Output centres = settings.padding == "zeros" || cubic ? places : inside(places);
  const Output cells = settings.mode == "nearest" ? Round(centres) : Floor(centres) + offsets;
  const Output distances = Abs(cells - centres);
  Output weights = cubic ? CubicWeights(distances, -0.75F)
                         : LinearWeights(settings.mode == "nearest" ? distances * 0 : distances);
  if (settings.padding == "zeros") weights = Select(Equal(inside(cells), cells), weights, 0);
  return {Cast(inside(cells), kInt64), weights};
}

Lowered LowerGridSample(Call& call) {
  const GridSettings settings = {call.String("mode", "linear"),
                                 call.String("padding_mode", "zeros"), call.Flag("align_corners")};
  if (settings.mode != "nearest" && !settings.mode.ends_with("linear") &&
      !settings.mode.ends_with("cubic")) {
    return Unimplemented("in the mode '", settings.mode, "'");
  }
  if (settings.padding != "zeros" && settings.padding != "border" &&
      settings.padding != "reflection") {
    return Unimplemented("with the padding '", settings.padding, "'");
  }
  const Output x = call.input(0);
  if (!kFloats.contains(x.dtype())) return Unimplemented("of ", x.dtype());
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 3));
  // The grid lists the last axis first.
  const std::vector<Output> coordinates = Unstack(Widened(call.input(1)), rank - 2, -1);
  Taps taps;
  for (int axis = 2; axis < rank; ++axis) {
    const Taps next = GridTaps(call, settings, coordinates[rank - 1 - axis], Dim(x, axis));
    taps = axis == 2 ? next : Crossed(call, taps, next, Dim(x, axis));
  }
  const Output pixels =
      Reshaped(call, ToNhwc(Widened(x), rank), Stack({Dim(x, 0), Prod(Dims(x, 2), 0), Dim(x, 1)}));
  const Output weights = ExpandDims(CastTo(taps.weights, pixels.dtype()), -1);
  return CastTo(ToNchw(Sum(Weighted(Gather(pixels, taps.cells, {1, 1}), weights), -2), rank),
                x.dtype());
}

Lowered LowerAffineGrid(Call& call) {
  const Output theta = Widened(call.input(0)), sizes = SliceAlong(call.input(1), 0, 2, kEnd);
  const bool corners = call.Flag("align_corners");
  const int64_t count = sizes.shape()[0];
  if (count != 2 && count != 3) return Unimplemented("that is not known to have 2 or 3 axes");
  std::vector<Output> columns;
  for (int axis = count - 1; axis >= 0; --axis) {
    const Output size = Cast(At(sizes, axis), theta.dtype());
    const Output i = Cast(Iota(call, At(sizes, axis)), theta.dtype());
    const Output line = corners ? DivNoNan(i * 2, size - 1) - 1 : (i * 2 + 1) / size - 1;
    columns.push_back(Stretched(call, AlongAxis(line, axis, count), sizes));
  }
  columns.push_back(Cast(Filled(call, sizes, 1), theta.dtype()));
  const Output points = Reshape(Stack(columns, -1), {int64_t{-1}, count + 1});
  const Output moved = BatchMatMul(points, theta, {.transpose_b = true});
  return CastTo(Reshaped(call, moved, Join({Dim(theta, 0), sizes, call.Scalar(count)})),
                call.input(0).dtype());
}

// The two cells and weights of each sample along one axis, as [regions, bins, samples, 2]. Every
// bin gets as many samples as the one with the most, and those beyond its own have no weight.
Taps RegionTaps(const Call& call, const Output& first, const Output& extent, const Output& samples,
                int64_t bins, const Output& count) {
  const DType dtype = first.dtype();
  const auto per_region = [](const Output& x) { return AlongAxis(x, 0, 4); };
  const auto steps = [&](const Output& end, int axis) {
    return AlongAxis(Cast(Iota(call, end), dtype), axis, 4);
  };
  const Output most = samples.shape().rank() == 0 ? samples : Maximum(Max(samples, 0), 1);
  const Output sample = steps(Cast(most, kInt64), 2), last = Cast(count, dtype) - 1;
  const Output within = steps(call.Scalar(bins), 1) + DivNoNan(sample + 0.5, per_region(samples));
  const Output wanted = per_region(first) + within * per_region(extent / bins);
  const Output counts =
      LogicalAnd(LogicalAnd(GreaterEqual(wanted, -1), LessEqual(wanted, last + 1)),
                 Less(sample, per_region(samples)));
  const Output places = Select(Greater(wanted, 0), Minimum(wanted, last), 0);
  const Output cells = Floor(places) + Cast(call.Vector({0, 1}), dtype);
  return {Cast(Minimum(cells, last), kInt64),
          Select(counts, LinearWeights(Abs(cells - places)), 0)};
}

Lowered LowerRoiAlign(Call& call) {
  const Output x = Widened(call.input(0));
  const std::string mode = call.String("mode", "avg");
  if (mode != "avg" && mode != "max") return Unimplemented("in the mode '", mode, "'");
  const bool centred = call.String("coordinate_transformation_mode",
                                   call.opset() < 16 ? "" : "half_pixel") == "half_pixel";
  const int64_t bins[] = {call.Int("output_height", 1), call.Int("output_width", 1)};
  const int64_t ratio = call.Int("sampling_ratio", 0);
  const std::vector<Output> edges =
      Unstack(Widened(call.input(1)) * call.Float("spatial_scale", 1) - (centred ? 0.5 : 0), 4, 1);
  Taps taps[2];
  Output samples[2];
  for (const int axis : {0, 1}) {
    const Output& first = edges[1 - axis];
    const Output given = edges[3 - axis] - first;
    const Output extent = centred ? given : Maximum(given, 1);
    samples[axis] = ratio > 0 ? Cast(call.Scalar(ratio), x.dtype()) : Ceil(extent / bins[axis]);
    taps[axis] = RegionTaps(call, first, extent, samples[axis], bins[axis], Dim(x, axis + 2));
  }
  // These are [regions, rows, samples, 2, columns, samples, 2], and then the channels.
  const auto rows = [](const Output& y) {
    return ExpandDims(ExpandDims(ExpandDims(y, -1), -1), -1);
  };
  const auto columns = [](const Output& y) {
    return ExpandDims(ExpandDims(ExpandDims(y, 1), 1), 1);
  };
  const Output lines = AlongAxis(call.input(2), 0, 4) * Dim(x, 2) + taps[0].cells;
  const Output pixels = Reshaped(call, ToNhwc(x), Stack({call.Scalar(-1), Dim(x, 1)}));
  const Output terms = Weighted(Gather(pixels, rows(lines) * Dim(x, 3) + columns(taps[1].cells)),
                                ExpandDims(rows(taps[0].weights) * columns(taps[1].weights), -1));
  const Ints axes = {2, 3, 5, 6};
  if (mode == "avg") {
    const Output count = AlongAxis(Maximum(samples[0] * samples[1], 1), 0, 4);
    return CastTo(ToNchw(Sum(terms, axes) / count), call.input(0).dtype());
  }
  if (ratio <= 0) return Unimplemented("in the mode 'max' without a sampling_ratio");
  return CastTo(ToNchw(Max(terms, axes)), call.input(0).dtype());
}

constexpr OpRow kSamplingRows[] = {
    {"AffineGrid", 2, LowerAffineGrid},
    {"GridSample", 2, LowerGridSample},
    {"RoiAlign", 3, LowerRoiAlign},
};

}  // namespace

std::span<const OpRow> SamplingRows() { return kSamplingRows; }

Taps Crossed(const Call& call, const Taps& outer, const Taps& inner, const Output& size) {
  const Output sizes =
      Join({Dims(outer.cells, 0, -1), Dim(outer.cells, -1) * Dim(inner.cells, -1)});
  const Output cells = ExpandDims(outer.cells * size, -1) + ExpandDims(inner.cells, -2);
  const Output weights = ExpandDims(outer.weights, -1) * ExpandDims(inner.weights, -2);
  return {Reshaped(call, cells, sizes), Reshaped(call, weights, sizes)};
}

Output Weighted(const Output& cells, const Output& weights) { return MulNoNan(cells, weights); }

Output LinearWeights(const Output& distances) { return Maximum(1 - distances, 0); }

Output CubicWeights(const Output& distances, float a) {
  const Output& d = distances;
  const Output near = (d * (a + 2) - (a + 3)) * Square(d) + 1;
  const Output far = (((d - 5) * d + 8) * d - 4) * a;
  return Select(LessEqual(d, 1), near, Select(Less(d, 2), far, 0));
}

}  // namespace weir::onnx
