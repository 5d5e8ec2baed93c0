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
  if (signature.family != "MaxPool" && attrs.Required<std::string>("padding") == "EXPLICIT") {
    attrs.Fail("padding", "must be SAME or VALID");
  }
  for (const Sweep& axis : window.axes) {
    if (std::max(axis.pad_before, axis.pad_after) < axis.size) continue;
    attrs.Fail("explicit_paddings", absl::StrCat("must be narrower than the window's ", axis.size));
  }
  return Params::Of(window);
}

// The inputs in `lists` are shapes or settings, and those in `tensors` have one of the `dtypes`.
constexpr OpDef PoolOp(std::string_view name, DTypeSet dtypes, InputRange tensors,
                       InputRange lists = {}) {
  return {.name = name,
          .arity = std::max(tensors.last, lists.last) + 1,
          .types = {{{"T", dtypes, tensors}, {"", {kInt32}, lists}}},
          .parse = ParsePool,
          .infer = InferWindowOp,
          .shape_inputs = lists,
          .traits = {.widens_halves = true},
          .gradient = WindowOpGradient};
}

constexpr OpDef MaxPool3DGradOp() {
  OpDef op = PoolOp("MaxPool3DGrad", kFloats, {0, 2});
  op.types[1] = {"TInput", kFloats, {0, 1}};
  return op;
}

constexpr OpDef kOps[] = {
    PoolOp("AvgPool", kFloats, {0, 0}),
    PoolOp("AvgPoolGrad", kFloats, {1, 1}, {0, 0}),
    PoolOp("AvgPool3D", kFloats, {0, 0}),
    PoolOp("AvgPool3DGrad", kFloats, {1, 1}, {0, 0}),
    PoolOp("MaxPool", kNumbers, {0, 0}),
    PoolOp("MaxPoolGrad", kFloats, {0, 2}),
    PoolOp("MaxPoolGradGrad", kFloats, {0, 2}),
    PoolOp("MaxPool3D", kFloats, {0, 0}),
    MaxPool3DGradOp(),
    PoolOp("MaxPool3DGradGrad", kFloats, {0, 2}),
    PoolOp("MaxPoolV2", kNumbers, {0, 0}, {1, 2}),
    PoolOp("MaxPoolGradV2", kFloats, {0, 2}, {3, 4}),
    PoolOp("MaxPoolGradGradV2", kFloats, {0, 2}, {3, 4}),
};

Attrs AttrsOf(const auto& options) {
  return Window::Of(options.strides.value_or(options.window), {}, options.padding, options.format,
                    options.window)
      .ToAttrs(Window::kPooling);
}

}  // namespace

std::span<const OpDef> PoolOps() { return kOps; }

Output MaxPool(const Input& images, const PoolOptions& options) {
  return AddNode(OpNamed(kOps, "MaxPool"), {images}, AttrsOf(options));
}

Output AvgPool(const Input& images, const PoolOptions& options) {
  return AddNode(OpNamed(kOps, "AvgPool"), {images}, AttrsOf(options));
}

Output MaxPool3D(const Input& volumes, const Pool3DOptions& options) {
  return AddNode(OpNamed(kOps, "MaxPool3D"), {volumes}, AttrsOf(options));
}

Output AvgPool3D(const Input& volumes, const Pool3DOptions& options) {
  return AddNode(OpNamed(kOps, "AvgPool3D"), {volumes}, AttrsOf(options));
}

}  // namespace weir
