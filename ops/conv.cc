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
constexpr OpDef ConvOp(std::string_view name, const Schema& schema, InputRange sizes = {}) {
  return {.name = name,
          .schema = schema,
          .parse = ParseConv<kAxes>,
          .infer = InferWindowOp,
          .shape_inputs = sizes,
          .size_of = BatchOfWindowOp,
          .gradient = WindowOpGradient};
}

constexpr OpDef kConvOps[] = {
    ConvOp<2>("Conv2D", {"input: T, filter: T -> output: T; strides: [int], use_cudnn_on_gpu: bool "
                         "= true, padding: string, explicit_paddings: [int] = [], data_format: "
                         "string = 'NHWC', dilations: [int] = [1 1 1 1]",
                         kFloats}),
    ConvOp<2>("Conv2DBackpropInput",
              {"input_sizes: int32, filter: T, out_backprop: T -> output: T; strides: [int], "
               "use_cudnn_on_gpu: bool = true, padding: string, explicit_paddings: [int] = [], "
               "data_format: string = 'NHWC', dilations: [int] = [1 1 1 1]",
               kFloats},
              {0, 0}),
    ConvOp<2>("Conv2DBackpropFilter",
              {"input: T, filter_sizes: int32, out_backprop: T -> output: T; strides: [int], "
               "use_cudnn_on_gpu: bool = true, padding: string, explicit_paddings: [int] = [], "
               "data_format: string = 'NHWC', dilations: [int] = [1 1 1 1]",
               kFloats},
              {1, 1}),
    ConvOp<3>("Conv3D", {"input: T, filter: T -> output: T; strides: [int], padding: string, "
                         "data_format: string = 'NDHWC', dilations: [int] = [1 1 1 1 1]",
                         kFloats}),
    ConvOp<3>("Conv3DBackpropInputV2",
              {"input_sizes: Tshape, filter: T, out_backprop: T -> output: T; strides: [int], "
               "padding: string, data_format: string = 'NDHWC', dilations: [int] = [1 1 1 1 1], "
               "Tshape: type = int32",
               kIndices, kFloats},
              {0, 0}),
    ConvOp<3>("Conv3DBackpropFilterV2",
              {"input: T, filter_sizes: int32, out_backprop: T -> output: T; strides: [int], "
               "padding: string, data_format: string = 'NDHWC', dilations: [int] = [1 1 1 1 1]",
               kFloats},
              {1, 1}),
    ConvOp<2>(
        "DepthwiseConv2dNative",
        {"input: T, filter: T -> output: T; strides: [int], padding: string, explicit_paddings: "
         "[int] = [], data_format: string = 'NHWC', dilations: [int] = [1 1 1 1]",
         kFloats}),
    ConvOp<2>("DepthwiseConv2dNativeBackpropInput",
              {"input_sizes: int32, filter: T, out_backprop: T -> output: T; strides: [int], "
               "padding: string, explicit_paddings: [int] = [], data_format: string = 'NHWC', "
               "dilations: [int] = [1 1 1 1]",
               kFloats},
              {0, 0}),
    ConvOp<2>("DepthwiseConv2dNativeBackpropFilter",
              {"input: T, filter_sizes: int32, out_backprop: T -> output: T; strides: [int], "
               "padding: string, explicit_paddings: [int] = [], data_format: string = 'NHWC', "
               "dilations: [int] = [1 1 1 1]",
               kFloats},
              {1, 1}),
};

Attrs ConvAttrs(const auto& options) {
  return Window::Of(options.strides, options.dilations, options.padding, options.format)
      .ToAttrs(Window::kConvolution);
}

}  // namespace

std::span<const OpDef> ConvOps() { return kConvOps; }

Output Conv2D(const Input& images, const Input& filter, const ConvOptions& options) {
  return AddNode(OpNamed(kConvOps, "Conv2D"), {images, filter}, ConvAttrs(options));
}

Output DepthwiseConv2D(const Input& images, const Input& filter, const ConvOptions& options) {
  return AddNode(OpNamed(kConvOps, "DepthwiseConv2dNative"), {images, filter}, ConvAttrs(options));
}

Output ConvTranspose2D(const Input& images, const Input& filter, const Input& shape,
                       const ConvOptions& options) {
  return AddNode(OpNamed(kConvOps, "Conv2DBackpropInput"), {shape, filter, images},
                 ConvAttrs(options));
}

Output Conv3D(const Input& volumes, const Input& filter, const Conv3DOptions& options) {
  return AddNode(OpNamed(kConvOps, "Conv3D"), {volumes, filter}, ConvAttrs(options));
}

}  // namespace weir
