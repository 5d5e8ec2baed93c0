// Resize and Upsample. Each axis in turn is a weighted sum of some of its slices, unless one of
// Weir's kernels for images does the same.

#include <algorithm>
#include <cmath>
#include <utility>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/sampling.h"
#include "weir/ops/gather.h"
#include "weir/ops/image.h"
#include "weir/ops/image_format.h"

namespace weir::onnx {
namespace {

// Before opset 11 the nearest cell is the one before, but the one after if the axis shrinks.
constexpr const char* kOldRounding = "by direction";

struct Settings {
  std::string mode, alignment, rounding;
  bool antialias = false, exclude_outside = false;
  float cubic_coefficient = 0, extrapolation = 0;

  bool crops() const { return alignment == "tf_crop_and_resize"; }
};

// How one axis changes. All are scalars, and all but `count` are float64.
struct Stretch {
  int axis = 0;
  Output old_size, scale, count;
  Output first, last;  // Of the region that is cropped, as fractions.
  bool whole = false;  // Whether `count` is exactly the old size times the scale.
};

Settings SettingsOf(Call& call) {
  Settings settings{
      .mode = call.String("mode", "nearest"), .alignment = "asymmetric", .rounding = kOldRounding};
  if (settings.mode == "bilinear") settings.mode = "linear";
  if (call.op() == "Upsample" || call.opset() < 11) return settings;
  return {settings.mode,
          call.String("coordinate_transformation_mode", "half_pixel"),
          call.String("nearest_mode", "round_prefer_floor"),
          call.Flag("antialias"),
          call.Flag("exclude_outside"),
          call.Float("cubic_coeff_a", -0.75F),
          call.Float("extrapolation_value", 0)};
}

// An empty tensor stands for an input that is left out.
bool IsGiven(const Call& call, int input) {
  return call.has(input) && call.input(input).shape().num_elements() != 0;
}

Output Real(const Output& x) { return CastTo(x, kFloat64); }

// Whether entry `i` of `sizes` is known to be the size that `x` has along `axis`.
bool KeepsSize(const Call& call, const Output& x, int axis, const Output& sizes, size_t i) {
  const auto elements = call.context().sizes.Elements(sizes);
  if (!elements || i >= elements->size()) return false;
  const Integer& size = (*elements)[i];
  return size.value ? size.value == x.shape()[axis]
                    : size.size_of == Axis{GraphAccess::ValueOf(x), axis};
}

// Leaves out the axes that are known not to change.
Result<std::vector<Stretch>> StretchesOf(Call& call, const Settings& settings) {
  const Output x = call.input(0);
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x));
  const Ints axes = call.List("axes", Consecutive(0, rank));
  WEIR_RETURN_IF_ERROR(MarkAxes(axes, rank).status());
  const bool by_sizes = IsGiven(call, 3);
  Output list = call.input(by_sizes ? 3 : call.op() == "Upsample" || call.opset() < 11 ? 1 : 2);
  if (call.has("scales")) {
    const auto scales = call.Required<std::vector<float>>("scales");
    list = Const(call.graph(), Tensor::Of(scales, {std::ssize(scales)}));
  }
  list = Knowing(list, {std::ssize(axes)});
  WEIR_RETURN_IF_ERROR(list.status());

  const Output old_sizes =
      Real(Gather(Dims(x), FromFront(call, call.Vector(axes), call.Scalar(rank))));
  Output scales = by_sizes ? Real(list) / old_sizes : Real(list);
  Output counts = by_sizes ? list : Cast(Cast(old_sizes, kFloat32) * list, kInt64);
  const std::string policy = call.String("keep_aspect_ratio_policy", "stretch");
  const bool keeps_ratio = by_sizes && policy != "stretch";
  if (keeps_ratio) {
    if (policy != "not_larger" && policy != "not_smaller")
      return Unimplemented("with the policy '", policy, "'");
    scales = Stretched(call, (policy == "not_larger" ? Min : Max)(scales, 0, {}), Dims(scales));
    counts = Cast(scales * old_sizes + 0.5, kInt64);
  }

  std::vector<Stretch> stretches;
  for (int i = 0; i < std::ssize(axes); ++i) {
    const int axis = *ResolveAxis(axes[i], rank);
    // The sizes of the other axes need not be known for this one's to be.
    const Output old_size = Real(Dim(x, axis));
    Stretch stretch{axis, old_size, At(scales, i), At(counts, i)};
    if (!by_sizes) {
      stretch.count = Cast(Cast(old_size, kFloat32) * At(list, i), kInt64);
    } else if (!keeps_ratio) {
      stretch.scale = Real(stretch.count) / old_size;
    }
    const std::optional<std::vector<double>> scale = call.Reals(stretch.scale);
    stretch.whole = by_sizes ? !keeps_ratio : scale && scale->front() == std::floor(scale->front());
    // ONNX's releases disagree on whether the corners are those before or after rounding down.
    if (settings.alignment == "align_corners" && !by_sizes && !std::exchange(stretch.whole, true)) {
      const Output exact =
          Equal(Cast(old_size, kFloat32) * At(list, i), Cast(stretch.count, kFloat32));
      WEIR_ASSIGN_OR_RETURN(stretch.count, Provided(call, stretch.count, exact,
                                                    "with align_corners to a fractional size"));
    }
    if (settings.crops()) {
      stretch.first = Real(At(call.input(1), i));
      stretch.last = Real(At(call.input(1), i + std::ssize(axes)));
    } else if (scale == std::vector{1.0} ||
               (stretch.whole && by_sizes && KeepsSize(call, x, axis, list, i))) {
      continue;
    }
    stretches.push_back(stretch);
  }
  return stretches;
}

// The place in the input of each element of the output. One on the boundary of two cells must come
// out exactly. So a ratio of sizes is divided last, and any other scale finds the nearest cell in
// its own float32: in float64, 1 / float(1 / 3) would fall short of 3.
Result<Output> Places(const Call& call, const Settings& settings, const Stretch& stretch) {
  const bool narrow = settings.mode == "nearest" && (!stretch.whole || settings.crops());
  const auto real = [&](const Output& x) { return CastTo(x, narrow ? kFloat32 : kFloat64); };
  const Output old_size = real(stretch.old_size), scale = real(stretch.scale);
  const Output count = real(stretch.count), i = real(Iota(call, stretch.count));
  const auto unscaled = [&](const Output& x) {
    return stretch.whole ? x * old_size / count : x / scale;
  };
  Output centred = unscaled(i + 0.5) - 0.5;
  const Output several = Greater(count, 1), steps = count - 1;
  const std::string& alignment = settings.alignment;
  if (alignment == "half_pixel" || (alignment == "half_pixel_symmetric" && stretch.whole))
    return centred;
  if (alignment == "asymmetric") return unscaled(i);
  if (alignment == "pytorch_half_pixel") return Select(several, centred, 0);
  if (alignment == "tf_half_pixel_for_nn") return unscaled(i + 0.5);
  if (alignment == "align_corners") return Select(several, i * (old_size - 1) / steps, 0);
  if (alignment == "half_pixel_symmetric") return centred + (old_size - count / scale) / 2;
  if (!settings.crops()) return Unimplemented("with the coordinates '", alignment, "'");
  const Output first = real(stretch.first), extent = (real(stretch.last) - first) * (old_size - 1);
  return first * (old_size - 1) + Select(several, i * extent / steps, extent / 2);
}

Output Clamped(const Output& cells, const Stretch& stretch) {
  return Cast(Minimum(Maximum(cells, 0), stretch.old_size - 1), kInt64);
}

Result<Output> NearestCells(const Settings& settings, const Stretch& stretch,
                            const Output& places) {
  if (settings.rounding == kOldRounding)
    return Select(Less(stretch.scale, 1), Ceil(places), Floor(places));
  if (settings.rounding == "round_prefer_floor") return Ceil(places - 0.5);
  if (settings.rounding == "round_prefer_ceil") return Floor(places + 0.5);
  if (settings.rounding == "floor") return Floor(places);
  if (settings.rounding == "ceil") return Ceil(places);
  return Unimplemented("with the rounding '", settings.rounding, "'");
}

// With antialias the filter widens by as much as the image shrinks.
Output Interpolated(const Call& call, const Settings& settings, const Stretch& stretch,
                    const Output& x, const Output& places) {
  const bool cubic = settings.mode == "cubic";
  const Output zoom = settings.antialias ? Minimum(stretch.scale, 1) : Real(call.Scalar(1));
  const Output reach = Cast(Ceil((cubic ? 2 : 1) / zoom), kInt64);
  const Output cells = ExpandDims(Real(Span(call, 1 - reach, reach + 1)), 1) + Floor(places);
  const Output distances = Abs(cells - places) * zoom;
  Output weights =
      cubic ? CubicWeights(distances, settings.cubic_coefficient) : LinearWeights(distances);
  if (settings.exclude_outside) {
    weights = Select(LogicalAnd(GreaterEqual(cells, 0), Less(cells, stretch.old_size)), weights, 0);
  }
  if (settings.exclude_outside || settings.antialias) weights = DivNoNan(weights, Sum(weights, 0));
  weights = CastTo(weights, x.dtype());
  for (int axis = stretch.axis + 1; axis < x.shape().rank(); ++axis)
    weights = ExpandDims(weights, -1);
  return Sum(Weighted(Gather(x, Clamped(cells, stretch), {stretch.axis}), weights), stretch.axis);
}

// The alignment with which Weir's bilinear kernel does the same, if there is one.
std::optional<ResizeAlignment> BilinearAlignment(const Call& call, const Settings& settings,
                                                 std::span<const Stretch> stretches) {
  const auto suits = [&](const Stretch& stretch) {
    if (stretch.axis < 2 || !stretch.whole) return false;
    if (settings.alignment != "pytorch_half_pixel") return true;
    // It is half_pixel unless the result has one element.
    return call.Reals(Greater(stretch.count, 1)) == std::vector{1.0} ||
           call.Reals(Greater(stretch.scale, 1)) == std::vector{1.0};
  };
  const Output x = call.input(0);
  if (settings.mode != "linear" || settings.antialias || x.shape().rank() != 4 ||
      x.dtype() != kFloat32 || !std::ranges::all_of(stretches, suits)) {
    return std::nullopt;
  }
  if (settings.alignment.ends_with("half_pixel")) return ResizeAlignment::kHalfPixel;
  if (settings.alignment == "align_corners") return ResizeAlignment::kCorners;
  if (settings.alignment == "asymmetric") return ResizeAlignment::kTopLeft;
  return std::nullopt;
}

Result<Output> ByAxes(const Call& call, const Settings& settings, std::vector<Stretch> stretches) {
  const DType dtype = call.input(0).dtype();
  const int rank = call.input(0).shape().rank();
  const bool nearest = settings.mode == "nearest";
  Output x = nearest || dtype == kFloat64 ? call.input(0) : CastTo(call.input(0), kFloat32);
  // An image stays in the layout of the layers around it.
  const bool is_image = rank > 2 && std::ranges::all_of(stretches, [](const Stretch& stretch) {
                          return stretch.axis >= 2;
                        });
  if (is_image) x = ToNhwc(x, rank);
  for (Stretch& stretch : stretches) {
    stretch.axis -= is_image;
    WEIR_ASSIGN_OR_RETURN(const Output narrow, Places(call, settings, stretch));
    const Output places = Real(narrow);
    if (nearest) {
      WEIR_ASSIGN_OR_RETURN(const Output cells, NearestCells(settings, stretch, places));
      x = Gather(x, Clamped(cells, stretch), {stretch.axis});
    } else {
      x = Interpolated(call, settings, stretch, x, places);
    }
    if (!settings.crops()) continue;
    const Output inside =
        LogicalAnd(GreaterEqual(places, 0), LessEqual(places, stretch.old_size - 1));
    x = Select(AlongAxis(inside, stretch.axis, rank), x,
               CastTo(Const(call.graph(), settings.extrapolation), x.dtype()));
  }
  if (is_image) x = ToNchw(x, rank);
  return nearest || kFloats.contains(dtype) ? CastTo(x, dtype) : Saturate(Round(x), dtype);
}

Lowered LowerResize(Call& call) {
  const Settings settings = SettingsOf(call);
  if (settings.mode != "nearest" && settings.mode != "linear" && settings.mode != "cubic") {
    return Unimplemented("in the mode '", settings.mode, "'");
  }
  WEIR_ASSIGN_OR_RETURN(const std::vector<Stretch> stretches, StretchesOf(call, settings));
  const Output x = call.input(0);
  if (const auto alignment = BilinearAlignment(call, settings, stretches)) {
    std::vector<Output> sizes = {Dim(x, 2), Dim(x, 3)};
    for (const Stretch& stretch : stretches) sizes[stretch.axis - 2] = stretch.count;
    return ToNchw(ResizeBilinear(ToNhwc(x), call.Fold(Cast(Stack(sizes), kInt32)), {*alignment}));
  }
  WEIR_ASSIGN_OR_RETURN(Output y, ByAxes(call, settings, stretches));
  return y;
}

constexpr OpRow kResizeRows[] = {
    {"Resize", {1, 4}, LowerResize},
    {"Upsample", {1, 2}, LowerResize},
};

}  // namespace

std::span<const OpRow> ResizeRows() { return kResizeRows; }

}  // namespace weir::onnx
