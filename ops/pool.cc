#include "weir/ops/pool.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/window_ops.h"

namespace weir {
namespace {

Params ParsePool(AttrReader& attrs) {
  const WindowSignature& signature = *SignatureOf(attrs.op());
  const Window window =
      Window::Parse(attrs, signature.attr_names(), signature.family.ends_with("3D") ? 3 : 2);
  if (signature.family != "MaxPool" && attrs.Get<std::string>("padding") == "EXPLICIT") {
    attrs.Fail("padding", "must be SAME or VALID");
  }
  for (const Sweep& axis : window.axes) {
    if (std::max(axis.pad_before, axis.pad_after) < axis.size) continue;
    attrs.Fail("explicit_paddings", absl::StrCat("must be narrower than the window's ", axis.size));
  }
  return Params::Of(window);
}

// The inputs in `lists` are shapes or settings, and those in `tensors` have one of the `dtypes`.
constexpr OpDef PoolOp(std::string_view name, const Schema& schema, InputRange lists = {}) {
  return {.name = name,
          .schema = schema,
          .parse = ParsePool,
          .infer = InferWindowOp,
          .shape_inputs = lists,
          .size_of = BatchOfWindowOp,
          .gradient = WindowOpGradient};
}

// TensorFlow gives the image's dtype an attribute of its own.
constexpr OpDef MaxPool3DGradOp() {
  OpDef op =
      PoolOp("MaxPool3DGrad", {"orig_input: TInput, orig_output: TInput, grad: T -> output: T; "
                               "ksize: [int], strides: [int], padding: string, data_format: string "
                               "= 'NDHWC', T: type = float32, TInput: type = float32",
                               kFloats, kFloats});
  op.infer = [](Inference& node) {
    return node.dtype(0) == node.dtype(2)
               ? InferWindowOp(node)
               : InvalidArgument("input 2 is ", node.dtype(2), " but input 0 is ", node.dtype(0));
  };
  return op;
}

constexpr OpDef kPoolOps[] = {
    PoolOp("AvgPool", {"value: T -> output: T; ksize: [int], strides: [int], padding: string, "
                       "data_format: string = 'NHWC'",
                       kFloats}),
    PoolOp("AvgPoolGrad",
           {"orig_input_shape: int32, grad: T -> output: T; ksize: [int], strides: [int], padding: "
            "string, data_format: string = 'NHWC'",
            kFloats},
           {0, 0}),
    PoolOp("AvgPool3D", {"input: T -> output: T; ksize: [int], strides: [int], padding: string, "
                         "data_format: string = 'NDHWC'",
                         kFloats}),
    PoolOp("AvgPool3DGrad",
           {"orig_input_shape: int32, grad: T -> output: T; ksize: [int], strides: [int], padding: "
            "string, data_format: string = 'NDHWC'",
            kFloats},
           {0, 0}),
    PoolOp("MaxPool",
           {"input: T -> output: T; T: type = float32, ksize: [int], strides: [int], padding: "
            "string, explicit_paddings: [int] = [], data_format: string = 'NHWC'",
            kNumbers}),
    PoolOp("MaxPoolGrad", {"orig_input: T, orig_output: T, grad: T -> output: T; ksize: [int], "
                           "strides: [int], padding: string, explicit_paddings: [int] = [], "
                           "data_format: string = 'NHWC', T: type = float32",
                           kFloats}),
    PoolOp("MaxPoolGradGrad", {"orig_input: T, orig_output: T, grad: T -> output: T; ksize: [int], "
                               "strides: [int], padding: string, data_format: string = 'NHWC'",
                               kFloats}),
    PoolOp("MaxPool3D", {"input: T -> output: T; ksize: [int], strides: [int], padding: string, "
                         "data_format: string = 'NDHWC'",
                         kFloats}),
    MaxPool3DGradOp(),
    PoolOp("MaxPool3DGradGrad",
           {"orig_input: T, orig_output: T, grad: T -> output: T; ksize: [int], strides: [int], "
            "padding: string, data_format: string = 'NDHWC'",
            kFloats}),
    PoolOp("MaxPoolV2",
           {"input: T, ksize: int32, strides: int32 -> output: T; T: type = float32, padding: "
            "string, data_format: string = 'NHWC'",
            kNumbers},
           {1, 2}),
    PoolOp("MaxPoolGradV2",
           {"orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32 -> output: T; "
            "padding: string, data_format: string = 'NHWC', T: type = float32",
            kFloats},
           {3, 4}),
    PoolOp("MaxPoolGradGradV2",
           {"orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32 -> output: T; "
            "padding: string, data_format: string = 'NHWC'",
            kFloats},
           {3, 4}),
};

Attrs PoolAttrs(const auto& options) {
  return Window::Of(options.strides.value_or(options.window), {}, options.padding, options.format,
                    options.window)
      .ToAttrs(Window::kPooling);
}

}  // namespace

std::span<const OpDef> PoolOps() { return kPoolOps; }

Output MaxPool(const Input& images, const PoolOptions& options) {
  return AddNode(OpNamed(kPoolOps, "MaxPool"), {images}, PoolAttrs(options));
}

Output AvgPool(const Input& images, const PoolOptions& options) {
  return AddNode(OpNamed(kPoolOps, "AvgPool"), {images}, PoolAttrs(options));
}

Output MaxPool3D(const Input& volumes, const Pool3DOptions& options) {
  return AddNode(OpNamed(kPoolOps, "MaxPool3D"), {volumes}, PoolAttrs(options));
}

Output AvgPool3D(const Input& volumes, const Pool3DOptions& options) {
  return AddNode(OpNamed(kPoolOps, "AvgPool3D"), {volumes}, PoolAttrs(options));
}

}  // namespace weir
