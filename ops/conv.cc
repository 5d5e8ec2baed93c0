#include "weir/ops/conv.h"

#include "weir/graph/builder.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/window_ops.h"

namespace weir {
namespace {

template <int kAxes>
Params ParseConv(AttrReader& attrs) {
  return Params::Of(Window::Parse(attrs, Window::kConvolution, kAxes));
}

template <int kAxes>
constexpr OpDef ConvOp(std::string_view name, int arity = 2, InputRange tensors = {0, 1}) {
  return {.name = name,
          .arity = arity,
          .types = {{{"T", kFloats, tensors}}},
          .parse = ParseConv<kAxes>,
          .infer = InferWindowOp,
          .traits = {.widens_halves = true},
          .gradient = WindowOpGradient};
}

// Input `sizes` is the shape of the output, which is the image's gradient or the filter's.
template <int kAxes>
constexpr OpDef BackpropOp(std::string_view name, int sizes, std::string_view sizes_attr = "") {
  OpDef op = ConvOp<kAxes>(name, 3, sizes == 0 ? InputRange{1, 2} : InputRange{0, 2, 2});
  op.shape_inputs = {sizes, sizes};
  op.types[1] = {sizes_attr, sizes_attr.empty() ? DTypeSet{kInt32} : kIndices, op.shape_inputs};
  return op;
}

constexpr OpDef kOps[] = {
    ConvOp<2>("Conv2D"),
    BackpropOp<2>("Conv2DBackpropInput", 0),
    BackpropOp<2>("Conv2DBackpropFilter", 1),
    ConvOp<3>("Conv3D"),
    BackpropOp<3>("Conv3DBackpropInputV2", 0, "Tshape"),
    BackpropOp<3>("Conv3DBackpropFilterV2", 1),
    ConvOp<2>("DepthwiseConv2dNative"),
    BackpropOp<2>("DepthwiseConv2dNativeBackpropInput", 0),
    BackpropOp<2>("DepthwiseConv2dNativeBackpropFilter", 1),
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
