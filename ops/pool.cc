#include "weir/ops/pool.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/families.h"
#include "weir/ops/window.h"

namespace weir {
namespace {

Params ParseMaxPool(AttrReader& attrs) {
  attrs.Required<std::vector<int64_t>>("ksize");
  const Window window = Window::Parse(attrs);
  for (const Sweep& axis : window.axes) {
    if (axis.dilation != 1) attrs.Fail("dilations", "does not apply to pooling");
    if (std::max(axis.pad_before, axis.pad_after) >= axis.size) {
      attrs.Fail("explicit_paddings",
                 absl::StrCat("must be narrower than the window's ", axis.size));
    }
  }
  return Params::Of(window);
}

Params ParseAvgPool(AttrReader& attrs) {
  if (attrs.Required<std::string>("padding") == "EXPLICIT") {
    attrs.Fail("padding", "must be SAME or VALID for an average");
  }
  return ParseMaxPool(attrs);
}

Status InferPool(Inference& node) {
  const auto& window = node.params<Window>();
  const Shape& image = node.shape(0);
  if (image.has_rank() && image.rank() != 4) return InvalidArgument("the input must have 4 axes");
  WEIR_ASSIGN_OR_RETURN(Shape shape,
                        window.OutputShape(image, {window.axes[0].size, window.axes[1].size},
                                           image[window.channel_axis()]));
  node.AddOutput(node.dtype(0), std::move(shape));
  return {};
}

constexpr OpDef PoolOp(std::string_view name, DTypeSet dtypes, Params (*parse)(AttrReader&)) {
  return {.name = name,
          .types = {{{"T", dtypes, {0, 0}}}},
          .parse = parse,
          .infer = InferPool,
          .traits = {.widens_halves = true}};
}

constexpr OpDef kOps[] = {PoolOp("MaxPool", kNumbers, ParseMaxPool),
                          PoolOp("AvgPool", kFloats, ParseAvgPool)};

Output AddPool(const OpDef& op, const Input& images, const PoolOptions& options) {
  Window window =
      Window::Of(options.strides.value_or(options.window), {}, options.padding, options.format);
  window.axes[0].size = options.window.height;
  window.axes[1].size = options.window.width;
  return AddNode(op, {images}, window.ToAttrs(/*pooling=*/true));
}

}  // namespace

std::span<const OpDef> PoolOps() { return kOps; }

Output MaxPool(const Input& images, const PoolOptions& options) {
  return AddPool(kOps[0], images, options);
}

Output AvgPool(const Input& images, const PoolOptions& options) {
  return AddPool(kOps[1], images, options);
}

}  // namespace weir
