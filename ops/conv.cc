#include "weir/ops/conv.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/window.h"

namespace weir {
namespace {

template <int kAxes>
Params ParseConv(AttrReader& attrs) {
  return Params::Of(Window::Parse(attrs, Window::kConvolution, kAxes));
}

Status CheckRanks(const Window& window, const Shape& image, const Shape& filter) {
  for (const Shape* shape : {&image, &filter}) {
    if (!shape->has_rank() || shape->rank() == window.rank()) continue;
    return InvalidArgument(shape == &image ? "the input" : "the filter", " must have ",
                           window.rank(), " axes");
  }
  return {};
}

Status ChannelMismatch(int64_t channels, int64_t expected) {
  return InvalidArgument("the input has ", Counted(channels, "channel"), " but the filter expects ",
                         expected);
}

Result<Shape> Convolve(const Window& window, const Shape& image, const Shape& filter) {
  WEIR_RETURN_IF_ERROR(CheckRanks(window, image, filter));
  const int64_t channels = image[window.channel_axis()];
  const int64_t per_group = filter[window.num_axes()];
  const int64_t outputs = filter[window.num_axes() + 1];
  if (channels != kAny && per_group != kAny && channels != per_group) {
    if (channels == 0 || per_group == 0 || channels % per_group != 0) {
      return ChannelMismatch(channels, per_group);
    }
    if (const int64_t groups = channels / per_group; outputs != kAny && outputs % groups != 0) {
      return InvalidArgument(ChannelMismatch(channels, per_group).message(), ", and its ", outputs,
                             " outputs do not divide into ", groups, " groups");
    }
  }
  return window.OutputShape(image, filter, outputs);
}

Result<Shape> ConvShape(const Inference& node) {
  return Convolve(node.params<Window>(), node.shape(0), node.shape(1));
}

Result<Shape> DepthwiseShape(const Inference& node) {
  const auto& window = node.params<Window>();
  const Shape& filter = node.shape(1);
  WEIR_RETURN_IF_ERROR(CheckRanks(window, node.shape(0), filter));
  const int64_t channels = node.shape(0)[window.channel_axis()];
  if (channels != kAny && filter[2] != kAny && channels != filter[2]) {
    return ChannelMismatch(channels, filter[2]);
  }
  const int64_t outputs = Shape{std::max(channels, filter[2]), filter[3]}.num_elements();
  return window.OutputShape(node.shape(0), filter, outputs);
}

// The inputs are the result's sizes, the filter and the images.
Status InferTransposed(Inference& node) {
  const auto& window = node.params<Window>();
  const Shape& filter = node.shape(1);
  const Shape& images = node.shape(2);
  WEIR_RETURN_IF_ERROR(CheckRanks(window, images, filter));
  if (!node.shape(0).CompatibleWith({4}) && !node.shape(0).CompatibleWith({2})) {
    return InvalidArgument("the result's shape must be a list of 4 sizes, or of 2");
  }
  Shape shape = Shape::UnknownSizes(4);
  shape.set(0, images[0]);
  if (node.value(0) != nullptr) {
    WEIR_ASSIGN_OR_RETURN(const Shape sizes, ShapeFrom(*node.value(0)));
    if (sizes.rank() == 4) {
      shape = sizes;
    } else {
      for (const int i : {0, 1}) shape.set(window.image_axis(i), sizes[i]);
      shape.set(window.channel_axis(), filter[2]);
    }
  }
  WEIR_ASSIGN_OR_RETURN(const Shape convolved, Convolve(window, shape, filter));
  if (!convolved.CompatibleWith(images)) {
    return InvalidArgument("convolving ", shape, " would give ", convolved, ", not ", images);
  }
  node.AddOutput(node.dtype(1), shape);
  return {};
}

constexpr OpDef ConvOp(std::string_view name, Params (*parse)(AttrReader&),
                       Status (*infer)(Inference&)) {
  return {.name = name,
          .arity = 2,
          .types = {{{"T", kFloats, {0, 1}}}},
          .parse = parse,
          .infer = infer,
          .traits = {.widens_halves = true}};
}

constexpr OpDef kOps[] = {
    ConvOp("Conv2D", ParseConv<2>, InferWithShape<ConvShape>),
    ConvOp("Conv3D", ParseConv<3>, InferWithShape<ConvShape>),
    ConvOp("DepthwiseConv2dNative", ParseConv<2>, InferWithShape<DepthwiseShape>),
    {.name = "Conv2DBackpropInput",
     .arity = 3,
     .types = {{{"", {kInt32}, {0, 0}}, {"T", kFloats, {1, 2}}}},
     .parse = ParseConv<2>,
     .infer = InferTransposed,
     .shape_inputs = {0, 0},
     .traits = {.widens_halves = true}},
};

Attrs AttrsOf(const auto& options) {
  return Window::Of(options.strides, options.dilations, options.padding, options.format)
      .ToAttrs(Window::kConvolution);
}

}  // namespace

std::span<const OpDef> ConvOps() { return kOps; }

Output Conv2D(const Input& images, const Input& filter, const ConvOptions& options) {
  return AddNode(OpNamed(kOps, "Conv2D"), {images, filter}, AttrsOf(options));
}

Output DepthwiseConv2D(const Input& images, const Input& filter, const ConvOptions& options) {
  return AddNode(OpNamed(kOps, "DepthwiseConv2dNative"), {images, filter}, AttrsOf(options));
}

Output ConvTranspose2D(const Input& images, const Input& filter, const Input& shape,
                       const ConvOptions& options) {
  return AddNode(OpNamed(kOps, "Conv2DBackpropInput"), {shape, filter, images}, AttrsOf(options));
}

Output Conv3D(const Input& volumes, const Input& filter, const Conv3DOptions& options) {
  return AddNode(OpNamed(kOps, "Conv3D"), {volumes, filter}, AttrsOf(options));
}

}  // namespace weir
