// Pooling. Like convolution it is built in NHWC between transposes.

#include <algorithm>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/sliding.h"
#include "weir/ops/image_format.h"
#include "weir/ops/scatter.h"

namespace weir::onnx {
namespace {

// A pooling, with its image in NHWC.
struct Pooling {
  Sliding sliding;
  Output image;
  Margins padding;
  Margins margins;  // The padding, and what ceil_mode lets the last window overhang it by.

  int rank() const { return sliding.num_axes() + 2; }
};

Result<Pooling> PoolingOf(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Sliding sliding,
                        Sliding::Of(call, call.Required<Ints>("kernel_shape")));
  const Output image = ToNhwc(call.input(0), sliding.num_axes() + 2), sizes = Dims(image, 1, -1);
  WEIR_RETURN_IF_ERROR(image.status());
  const Margins padding = sliding.Padding(call, sizes);
  if (!call.Flag("ceil_mode")) return Pooling{sliding, image, padding, padding};
  // A window that would start in the padding at the end is dropped.
  const Output strides = call.Vector(sliding.Each(&Sweep::stride)), end = sizes + padding.before;
  const Output room = end + padding.after - sliding.Spans();
  const Output last = Minimum(CeilDiv(room, strides), FloorDiv(end - 1, strides)) * strides;
  return Pooling{sliding, image, padding, {padding.before, call.Fold(padding.after + last - room)}};
}

bool HasKernel(const Sliding& sliding, DType dtype) {
  return sliding.Each(&Sweep::dilation) == Ints(sliding.num_axes(), 1) &&
         sliding.num_axes() <= (kFloats.contains(dtype) ? 3 : 2);
}

Output ByKernel(const Call& call, std::string_view op, const Output& image, const Window& window) {
  const int count = window.num_axes();
  return AsLine(
      AddWindowOp(call, absl::StrCat(op, count == 3 ? "3D" : ""), {AsPlane(image, count)}, window),
      count);
}

// What one tap of the window sees at each of its positions along `axis`.
Output Tap(const Output& padded, const Sliding& sliding, int axis, int64_t tap) {
  const Sweep& sweep = sliding.axes[axis];
  const int64_t left = (sweep.size - 1 - tap) * sweep.dilation;
  return SliceAlong(padded, axis + 1, tap * sweep.dilation, left == 0 ? kEnd : -left, sweep.stride);
}

// Without a kernel, each tap along each axis costs a node or several.
Status CheckFewTaps(const Sliding& sliding) {
  constexpr int64_t kMostTaps = 1024;
  if (std::ranges::max(sliding.Each(&Sweep::size)) <= kMostTaps) return {};
  return Unimplemented("of this kind with more than ", kMostTaps, " taps along an axis");
}

// The maximum or the mean of each window of an image that needs no more padding.
Result<Output> Pool(const Call& call, std::string_view op, Output padded, const Sliding& sliding) {
  if (HasKernel(sliding, padded.dtype())) {
    const Output none = call.Vector(Ints(sliding.num_axes(), 0));
    return ByKernel(call, op, padded, *sliding.WithPadding(call, {none, none}));
  }
  WEIR_RETURN_IF_ERROR(CheckFewTaps(sliding));
  const bool maximum = op == "MaxPool";
  for (int axis = 0; axis < sliding.num_axes(); ++axis) {
    Output combined = Tap(padded, sliding, axis, 0);
    for (int64_t tap = 1; tap < sliding.axes[axis].size; ++tap) {
      combined = (maximum ? Maximum : Add)(combined, Tap(padded, sliding, axis, tap));
    }
    padded = maximum ? combined : combined / sliding.axes[axis].size;
  }
  return padded;
}

// The position in the input of each of its elements, in NHWC.
Output Positions(Call& call, int rank) {
  const Output x = call.input(0), positions = Iota(call, NumElementsOf(x, kInt64));
  if (!call.Flag("storage_order")) return ToNhwc(Reshaped(call, positions, Dims(x)), rank);
  Ints order = Consecutive(0, rank);
  std::reverse(order.begin() + 2, order.end());
  const Output sizes = Join({Dims(x, 0, 2), Reverse(Dims(x, 2), {0})});
  return ToNhwc(Transpose(Reshaped(call, positions, sizes), order), rank);
}

// The last axis goes first, so that the first maximum in row-major order wins.
Result<Output> PositionsOfMaxima(Call& call, const Pooling& pooling) {
  const Sliding& sliding = pooling.sliding;
  WEIR_RETURN_IF_ERROR(CheckFewTaps(sliding));
  Output values = PadImage(call, pooling.image, pooling.margins, Lowest(pooling.image.dtype()));
  Output places = PadImage(call, Positions(call, pooling.rank()), pooling.margins, -1);
  for (int axis = sliding.num_axes() - 1; axis >= 0; --axis) {
    Output best = Tap(values, sliding, axis, 0), where = Tap(places, sliding, axis, 0);
    for (int64_t tap = 1; tap < sliding.axes[axis].size; ++tap) {
      const Output next = Tap(values, sliding, axis, tap);
      const Output wins = LogicalOr(Greater(next, best), Less(where, 0));
      best = Select(wins, next, best);
      where = Select(wins, Tap(places, sliding, axis, tap), where);
    }
    values = best;
    places = where;
  }
  return ToNchw(places, pooling.rank());
}

Result<Output> Maxima(const Call& call, const Pooling& pooling) {
  const auto& [sliding, image, padding, margins] = pooling;
  const std::optional<Window> window = sliding.WithPadding(call, margins);
  const auto is_narrow = [](const Sweep& axis) {
    return std::max(axis.pad_before, axis.pad_after) < axis.size;
  };
  if (window && sliding.num_axes() < 3 && HasKernel(sliding, image.dtype()) &&
      std::ranges::all_of(window->axes, is_narrow)) {
    return ByKernel(call, "MaxPool", image, *window);
  }
  return Pool(call, "MaxPool", PadImage(call, image, margins, Lowest(image.dtype())), sliding);
}

Lowered LowerMaxPool(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Pooling pooling, PoolingOf(call));
  WEIR_ASSIGN_OR_RETURN(const Output maxima, Maxima(call, pooling));
  call.Ignore("storage_order");
  Outputs outputs = ToNchw(maxima, pooling.rank());
  if (call.wants(1)) {
    WEIR_ASSIGN_OR_RETURN(outputs.emplace_back(), PositionsOfMaxima(call, pooling));
    call.context().pooled_positions.insert(GraphAccess::ValueOf(outputs.back()));
  }
  return outputs;
}

// Whether the margins are known to be those of Weir's kSame.
bool PadsAsSame(const Call& call, const Pooling& pooling) {
  const Sliding same{pooling.sliding.axes, Sliding::Rule::kSameUpper};
  const auto [before, after] = same.Padding(call, Dims(pooling.image, 1, -1));
  const std::optional<Ints> known = call.Integers(Join({before, after}));
  return known && known == call.Integers(Join({pooling.margins.before, pooling.margins.after}));
}

// In general it is the mean with zeros in the margins, over the share of each window that counts.
Lowered LowerAveragePool(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Pooling pooling, PoolingOf(call));
  const auto& [sliding, given, padding, margins] = pooling;
  const bool counts_padding = call.Flag("count_include_pad");
  if (!counts_padding && HasKernel(sliding, given.dtype()) && PadsAsSame(call, pooling)) {
    return ToNchw(ByKernel(call, "AvgPool", given, {sliding.axes, /*same=*/true}), pooling.rank());
  }
  const Output image = Widened(given), none = call.Vector(Ints(sliding.num_axes(), 0));
  WEIR_ASSIGN_OR_RETURN(Output means,
                        Pool(call, "AvgPool", PadImage(call, image, margins, 0), sliding));
  const Margins counted = counts_padding ? padding : Margins{none, none};
  const Margins others = {margins.before - counted.before, margins.after - counted.after};
  if (call.Integers(Maximum(Maximum(others.before, others.after), 0)) != call.Integers(none)) {
    const Output one = call.Scalar(1), sizes = Dims(image, 1, -1) + counted.before + counted.after;
    const Output ones = Cast(Filled(call, Join({one, sizes, one}), 1), image.dtype());
    WEIR_ASSIGN_OR_RETURN(const Output shares,
                          Pool(call, "AvgPool", PadImage(call, ones, others, 0), sliding));
    means = means / shares;
  }
  return ToNchw(CastTo(means, given.dtype()), pooling.rank());
}

Lowered LowerLpPool(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Pooling pooling, PoolingOf(call));
  const auto p = static_cast<double>(call.Int("p", 2));
  const Output powers = PadImage(call, Pow(Abs(Widened(pooling.image)), p), pooling.margins, 0);
  WEIR_ASSIGN_OR_RETURN(const Output means, Pool(call, "AvgPool", powers, pooling.sliding));
  double taps = 1;
  for (const Sweep& axis : pooling.sliding.axes) taps *= axis.size;
  return ToNchw(CastTo(Pow(means * taps, 1 / p), pooling.image.dtype()), pooling.rank());
}

Output SpatialAxes(const Call& call) {
  return call.Fold(Span(call, call.Scalar(2), Dim(Dims(call.input(0)), 0)));
}

template <Output (*kReduce)(const Input&, const Input&, const ReduceOptions&)>
Lowered Global(Call& call) {
  return kReduce(call.input(0), SpatialAxes(call), kKeepDims);
}

Lowered LowerGlobalLpPool(Call& call) {
  const auto p = static_cast<double>(call.Int("p", 2));
  const Output sums = Sum(Pow(Abs(Widened(call.input(0))), p), SpatialAxes(call), kKeepDims);
  return CastTo(Pow(sums, 1 / p), call.input(0).dtype());
}

bool ComesFromMaxPool(const Call& call, const Output& indices) {
  Value value = GraphAccess::ValueOf(indices);
  while (value.node->op == &kIdentityOp) value = value.node->inputs[0];
  return call.context().pooled_positions.contains(value);
}

Lowered LowerMaxUnpool(Call& call) {
  Output x = call.input(0);
  WEIR_ASSIGN_OR_RETURN(const Sliding sliding,
                        Sliding::Of(call, call.Required<Ints>("kernel_shape")));
  const Output sizes = (Dims(x, 2) - 1) * sliding.Each(&Sweep::stride) + sliding.Spans() -
                       sliding.Each(&Sweep::pad_before) - sliding.Each(&Sweep::pad_after);
  Output shape = Join({Dims(x, 0, 2), sizes});
  // MaxPool's indices are into its input, whose shape is the one given. Of other indices, ONNX's
  // releases disagree on which shape they are into.
  if (call.has(2) && ComesFromMaxPool(call, call.input(1))) {
    shape = call.input(2);
  } else if (call.has(2)) {
    WEIR_ASSIGN_OR_RETURN(x, Provided(call, x, All(Equal(shape, call.input(2)), 0),
                                      "to another shape with indices that are not MaxPool's"));
  }
  const Output zeros = Filled(call, Prod(shape, 0, kKeepDims), Tensor::Zeros(x.dtype(), {}));
  return Reshaped(call, TensorScatterUpdate(zeros, ExpandDims(call.input(1), -1), x), shape);
}

constexpr OpRow kPoolingRows[] = {
    {"AveragePool", 1, LowerAveragePool},
    {"GlobalAveragePool", 1, Global<Mean>},
    {"GlobalLpPool", 1, LowerGlobalLpPool},
    {"GlobalMaxPool", 1, Global<Max>},
    {"LpPool", 1, LowerLpPool},
    {"MaxPool", 1, LowerMaxPool},
    {"MaxUnpool", {2, 3}, LowerMaxUnpool},
};

}  // namespace

std::span<const OpRow> PoolingRows() { return kPoolingRows; }

}  // namespace weir::onnx
