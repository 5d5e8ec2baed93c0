#include "weir/ops/pool.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/window.h"

namespace weir {
namespace {

Params ParsePool(AttrReader& attrs) {
  const Window window = Window::Parse(attrs, Window::kPooling, attrs.op().ends_with("3D") ? 3 : 2);
  if (attrs.op() != "MaxPool" && attrs.Required<std::string>("padding") == "EXPLICIT") {
    attrs.Fail("padding", "must be SAME or VALID");
  }
  for (const Sweep& axis : window.axes) {
    if (std::max(axis.pad_before, axis.pad_after) < axis.size) continue;
    attrs.Fail("explicit_paddings", absl::StrCat("must be narrower than the window's ", axis.size));
  }
  return Params::Of(window);
}

Result<Shape> Pooled(const Window& window, const Shape& image) {
  const bool has_channels = image.rank() > window.channel_axis();
  return window.OutputShape(image, window.sizes(),
                            has_channels ? image[window.channel_axis()] : kAny);
}

Result<Shape> PoolShape(const Inference& node) {
  return Pooled(node.params<Window>(), node.shape(0));
}

constexpr OpDef PoolOp(std::string_view name, DTypeSet dtypes) {
  return {.name = name,
          .types = {{{"T", dtypes, {0, 0}}}},
          .parse = ParsePool,
          .infer = InferWithShape<PoolShape>,
          .traits = {.widens_halves = true}};
}

// MaxPoolV2 has its window's sizes and strides as inputs.
Params ParseMaxPoolV2(AttrReader& attrs) {
  if (attrs.Required<std::string>("padding") == "EXPLICIT")
    attrs.Fail("padding", "must be SAME or VALID");
  return Params::Of(Window::Parse(attrs, {}, 2));
}

Result<Shape> MaxPoolV2Shape(const Inference& node) {
  if (node.value(1) == nullptr || node.value(2) == nullptr) return Shape::UnknownSizes(4);
  WEIR_ASSIGN_OR_RETURN(const Window window,
                        node.params<Window>().With(*node.value(1), *node.value(2)));
  return Pooled(window, node.shape(0));
}

constexpr OpDef kOps[] = {
    PoolOp("AvgPool", kFloats),
    PoolOp("AvgPool3D", kFloats),
    PoolOp("MaxPool", kNumbers),
    PoolOp("MaxPool3D", kFloats),
    {.name = "MaxPoolV2",
     .arity = 3,
     .types = {{{"T", kNumbers, {0, 0}}, {"", {kInt32}, {1, 2}}}},
     .parse = ParseMaxPoolV2,
     .infer = InferWithShape<MaxPoolV2Shape>,
     .shape_inputs = {1, 2},
     .traits = {.widens_halves = true}},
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
