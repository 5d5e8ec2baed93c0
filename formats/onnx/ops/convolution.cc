// Convolution. Each layer is built in NHWC between transposes, which cancel between layers.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/products.h"
#include "weir/formats/onnx/ops/sliding.h"
#include "weir/ops/image_format.h"

namespace weir::onnx {
namespace {

// The filter is [out_channels, in_channels / groups, taps...].
Result<Sliding> SlidingOf(Call& call, const Output& filter) {
  const Shape shape = filter.shape();
  const Shape taps = shape.rank() > 2 ? AxesFrom(shape, 2) : Shape::UnknownRank();
  if (!call.has("kernel_shape") && !taps.known()) {
    WEIR_RETURN_IF_ERROR(KnownRank(filter, 3).status());
    return Unimplemented("with a filter of unknown size");
  }
  const Ints sizes = call.List("kernel_shape", {taps.begin(), taps.end()});
  if (!taps.CompatibleWith(Shape(sizes))) {
    return InvalidArgument("kernel_shape is ", ListToString(sizes), " but the filter is ", shape);
  }
  if (sizes.size() > 3) return Unimplemented("along more than 3 axes");
  return Sliding::Of(call, sizes);
}

// As [taps..., in_channels / groups, out_channels], with at least two axes of taps.
Output TapsFirst(const Output& filter, int num_axes) {
  Ints order = Consecutive(2, num_axes + 2);
  order.insert(order.end(), {1, 0});
  return AsPlane(Transpose(filter, order), num_axes, 0);
}

Window Unpadded(const Sliding& sliding) {
  Window window{sliding.axes};
  for (Sweep& axis : window.axes) axis.pad_before = axis.pad_after = 0;
  return window;
}

Output WithBias(const Output& image, const Output& bias) {
  return GraphAccess::IsUnset(bias) ? image : BiasAdd(image, bias);
}

Output BiasOf(const Call& call) { return call.has(2) ? call.input(2) : Output(); }

Lowered LowerConv(Call& call) {
  WEIR_ASSIGN_OR_RETURN(Output y, Convolve(call, call.input(0), call.input(1), BiasOf(call)));
  return y;
}

// What a transposed convolution takes off each side of all that its windows cover, which is `full`.
Result<Margins> TransposedMargins(Call& call, const Sliding& sliding, const Output& sizes,
                                  const Output& full) {
  const int count = sliding.num_axes();
  const Ints extra = call.List("output_padding", Ints(count, 0));
  Ints wanted = call.List("output_shape");
  if (std::ssize(wanted) == count + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (std::ssize(extra) != count || (!wanted.empty() && std::ssize(wanted) != count)) {
    return InvalidArgument("output_padding and output_shape must have ", Counted(count, "number"));
  }
  Margins margins = sliding.Padding(call, sizes);
  if (!wanted.empty() || sliding.rule != Sliding::Rule::kExplicit) {
    const Output target =
        wanted.empty() ? sizes * sliding.Each(&Sweep::stride) : call.Vector(wanted);
    // What is wanted beyond all that is covered comes at the end.
    const Output total = full + extra - target;
    margins = sliding.Halves(call, Maximum(total, 0));
    margins.after = margins.after + Minimum(total, 0);
  }
  return Margins{margins.before, call.Fold(margins.after - extra)};
}

Lowered LowerConvTranspose(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Sliding sliding, SlidingOf(call, call.input(1)));
  const int count = sliding.num_axes(), rank = count + 2;
  const Output image = ToNhwc(call.input(0), rank), sizes = Dims(image, 1, -1);
  const Output full = (sizes - 1) * sliding.Each(&Sweep::stride) + sliding.Spans();
  WEIR_ASSIGN_OR_RETURN(const Margins margins, TransposedMargins(call, sliding, sizes, full));

  // The op crops what a convolution would have padded, and itself adds less than a stride.
  const Output most = call.Vector(sliding.Each(&Sweep::stride)) - 1;
  std::optional<Window> window;
  if (call.Integers(Minimum(margins.after + most, 0)) == Ints(count, 0)) {
    window = sliding.WithPadding(call, {margins.before, Maximum(margins.after, 0)});
  }
  const Output made = window ? full - margins.before - margins.after : full;
  const Output channels = Dim(call.input(1), 1) * call.Scalar(call.Int("group", 1));
  const Output shape = Join({Dim(image, 0), call.Vector(Ints(count == 1, 1)), made, channels});
  Output y = AddWindowOp(
      call, count == 3 ? "Conv3DBackpropInputV2" : "Conv2DBackpropInput",
      {call.Fold(Cast(shape, kInt32)), TapsFirst(call.input(1), count), AsPlane(image, count)},
      window.value_or(Unpadded(sliding)));
  y = AsLine(y, count);
  if (!window) y = PadImage(call, y, {-margins.before, -margins.after}, 0);
  return Knowing(
      ToNchw(WithBias(y, BiasOf(call)), rank),
      ListedShape(call, Join({Dim(image, 0), channels, full - margins.before - margins.after})));
}

constexpr OpRow kConvolutionRows[] = {
    {"Conv", {2, 3}, LowerConv},
    {"ConvTranspose", {2, 3}, LowerConvTranspose},
};

}  // namespace

std::span<const OpRow> ConvolutionRows() { return kConvolutionRows; }

Result<Output> Convolve(Call& call, const Output& x, const Output& filter, const Output& bias) {
  WEIR_ASSIGN_OR_RETURN(const Sliding sliding, SlidingOf(call, filter));
  const int count = sliding.num_axes(), rank = count + 2;
  const Shape filter_shape = filter.shape();
  const int64_t groups = call.Int("group", 1);
  Output image = ToNhwc(x, rank), taps = TapsFirst(filter, count);
  WEIR_RETURN_IF_ERROR(image.status());
  WEIR_RETURN_IF_ERROR(taps.status());
  const int64_t channels = image.shape()[rank - 1];
  if (groups < 1 || (channels != kAny && filter_shape[1] != kAny &&
                     (channels % groups != 0 || channels / groups != filter_shape[1]))) {
    return InvalidArgument("the input is ", x.shape(), " but the filter is ", filter_shape, " in ",
                           groups, groups == 1 ? " group" : " groups");
  }

  const Margins margins = sliding.Padding(call, Dims(image, 1, -1));
  std::optional<Window> window = sliding.WithPadding(call, margins);
  if (!window) {
    window = Unpadded(sliding);
    window->same = sliding.rule == Sliding::Rule::kSameUpper;
    if (!window->same) image = PadImage(call, image, margins, 0);
  }
  const bool depthwise = count < 3 && groups > 1 && filter_shape[1] == 1;
  if (depthwise) taps = Reshaped(call, taps, Join({Dims(taps, 0, 2), call.Vector({groups, -1})}));
  const Output y = AddWindowOp(call,
                               count == 3  ? "Conv3D"
                               : depthwise ? "DepthwiseConv2dNative"
                                           : "Conv2D",
                               {AsPlane(image, count), taps}, *window);
  return ToNchw(AsLine(WithBias(y, bias), count), rank);
}

}  // namespace weir::onnx
