#include "weir/ops/image.h"

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/window.h"

namespace weir {
namespace {

constexpr Window::Names kPatchNames = {"ksizes", "strides", "rates"};

Result<Shape> ImageShape(const Inference& node) {
  const Result<Shape> shape = Merge(node.shape(0), Shape::UnknownSizes(4));
  return shape.ok() ? shape : InvalidArgument("the input must have 4 axes");
}

Params ParseResize(AttrReader& attrs) {
  const bool corners = attrs.Optional("align_corners", false);
  const bool half_pixel = attrs.Optional("half_pixel_centers", false);
  if (corners && half_pixel) attrs.Fail("align_corners", "cannot go with 'half_pixel_centers'");
  using enum ResizeAlignment;
  return Params::Of(ResizeOptions{corners ? kCorners : half_pixel ? kHalfPixel : kTopLeft});
}

template <bool kGivesFloat32>
Status InferResize(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape image, ImageShape(node));
  WEIR_ASSIGN_OR_RETURN(const Shape size, ShapeFrom(node, 1));
  if (!size.CompatibleWith({kAny, kAny}))
    return InvalidArgument("the size must be a height and a width");
  if (size[0] == 0 || size[1] == 0 || image[1] == 0 || image[2] == 0) {
    return InvalidArgument("cannot resize from or to an empty image, and the size is ", size);
  }
  node.AddOutput(kGivesFloat32 ? kFloat32 : node.dtype(0), {image[0], size[0], size[1], image[3]});
  return {};
}

std::vector<Output> CastToFloat32First(const Node& node) {
  if (node.inputs[0].dtype() == kFloat32) return {};
  return {AddNodeLike(node, {Cast(node.input(0), kFloat32), node.input(1)}, node.attrs)};
}

Params ParseNorm(AttrReader& attrs) {
  const LocalResponseNormOptions defaults;
  const LocalResponseNormOptions options{
      attrs.Optional("depth_radius", defaults.radius), attrs.Optional("bias", defaults.bias),
      attrs.Optional("alpha", defaults.alpha), attrs.Optional("beta", defaults.beta)};
  if (options.radius < 0) attrs.Fail("depth_radius", "cannot be negative");
  return Params::Of(options);
}

Params ParsePatches(AttrReader& attrs) {
  const Window window = Window::Parse(attrs, kPatchNames, 2);
  if (window.format != kNHWC) attrs.Fail("data_format", "must be NHWC");
  return Params::Of(window);
}

Result<Shape> PatchesShape(const Inference& node) {
  const auto& window = node.params<Window>();
  WEIR_ASSIGN_OR_RETURN(const Shape image, ImageShape(node));
  return window.OutputShape(image, window.sizes(),
                            Joined(window.sizes(), {image[3]}).num_elements());
}

constexpr OpDef ResizeOp(std::string_view name, Status (*infer)(Inference&),
                         std::vector<Output> (*lower)(const Node&) = nullptr) {
  return {.name = name,
          .arity = 2,
          .types = {{{"T", kNumbers, {0, 0}}, {"", {kInt32}, {1, 1}}}},
          .parse = ParseResize,
          .infer = infer,
          .shape_inputs = {1, 1},
          .lower = lower};
}

constexpr OpDef kOps[] = {
    {.name = "ExtractImagePatches",
     .types = {{{"T", kNumbers | DTypeSet{kBool}, {0, 0}}}},
     .parse = ParsePatches,
     .infer = InferWithShape<PatchesShape>},
    {.name = "LRN",
     .types = {{{"T", kHalves | DTypeSet{kFloat32}, {0, 0}}}},
     .parse = ParseNorm,
     .infer = InferWithShape<ImageShape>,
     .traits = {.widens_halves = true}},
    ResizeOp("ResizeBilinear", InferResize<true>, CastToFloat32First),
    ResizeOp("ResizeNearestNeighbor", InferResize<false>),
};

Attrs AttrsOf(const ResizeOptions& options) {
  return {{"align_corners", options.alignment == ResizeAlignment::kCorners},
          {"half_pixel_centers", options.alignment == ResizeAlignment::kHalfPixel}};
}

}  // namespace

std::span<const OpDef> ImageOps() { return kOps; }

Output ResizeBilinear(const Input& images, const Input& size, const ResizeOptions& options) {
  return AddNode(OpNamed(kOps, "ResizeBilinear"), {images, size}, AttrsOf(options));
}

Output ResizeNearestNeighbor(const Input& images, const Input& size, const ResizeOptions& options) {
  return AddNode(OpNamed(kOps, "ResizeNearestNeighbor"), {images, size}, AttrsOf(options));
}

Output LocalResponseNorm(const Input& images, const LocalResponseNormOptions& options) {
  return AddNode(OpNamed(kOps, "LRN"), {images},
                 {{"depth_radius", options.radius},
                  {"bias", options.bias},
                  {"alpha", options.alpha},
                  {"beta", options.beta}});
}

Output ExtractImagePatches(const Input& images, const ImagePatchOptions& options) {
  Attrs attrs =
      Window::Of(options.strides, options.dilations, options.padding, kNHWC, options.window)
          .ToAttrs(kPatchNames);
  attrs.erase("data_format");  // TensorFlow's op has none.
  return AddNode(OpNamed(kOps, "ExtractImagePatches"), {images}, std::move(attrs));
}

}  // namespace weir
