#include "weir/ops/image.h"

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

constexpr Window::Names kPatchNames = {"ksizes", "strides", "rates"};

Result<Shape> AsImage(const Shape& shape) {
  const Result<Shape> image = Merge(shape, Shape::UnknownSizes(4));
  return image.ok() ? image : InvalidArgument("the input must have 4 axes");
}

Result<Shape> ImageShape(const Inference& node) { return AsImage(node.shape(0)); }

// [N, H, W] and [H, W].
Output CellsOf(const Output& images) { return Slice(SizesOf(images), {0}, {3}); }
Output ExtentOf(const Output& images) { return Slice(SizesOf(images), {1}, {2}); }

Params ParseResize(AttrReader& attrs) {
  const bool corners = attrs.Get<bool>("align_corners");
  const bool half_pixel = attrs.Get<bool>("half_pixel_centers");
  if (corners && half_pixel) attrs.Fail("align_corners", "cannot go with 'half_pixel_centers'");
  using enum ResizeAlignment;
  return Params::Of(ResizeOptions{corners ? kCorners : half_pixel ? kHalfPixel : kTopLeft});
}

Result<Shape> Resized(const Shape& input, const Shape& size) {
  WEIR_ASSIGN_OR_RETURN(const Shape image, AsImage(input));
  if (!size.CompatibleWith({kAny, kAny}))
    return InvalidArgument("the size must be a height and a width");
  if (size[0] == 0 || size[1] == 0 || image[1] == 0 || image[2] == 0) {
    return InvalidArgument("cannot resize from or to an empty image, and the size is ", size);
  }
  return Shape{image[0], size[0], size[1], image[3]};
}

template <bool kGivesFloat32>
Status InferResize(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape size, ShapeFrom(node, 1));
  WEIR_ASSIGN_OR_RETURN(Shape shape, Resized(node.shape(0), size));
  node.AddOutput(kGivesFloat32 ? kFloat32 : node.dtype(0), std::move(shape));
  return {};
}

std::vector<Output> CastToFloat32First(const Node& node) {
  if (node.inputs[0].dtype() == kFloat32) return {};
  return {AddNodeLike(node, {Cast(node.input(0), kFloat32), node.input(1)}, node.attrs)};
}

// ResizeBilinearGrad(dy, x) reads only the dtype and the shape of x.
Result<Shape> OriginalShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape original, AsImage(node.shape(1)));
  WEIR_ASSIGN_OR_RETURN(const Shape shape, Resized(node.shape(0), {original[1], original[2]}));
  return Merge(shape, original);
}

std::vector<Output> ComputeInFloat32(const Node& node) {
  const DType dtype = node.inputs[1].dtype();
  if (dtype == kFloat32) return {};
  return {
      Cast(AddNodeLike(node, {node.input(0), Cast(node.input(1), kFloat32)}, node.attrs), dtype)};
}

// ResizeNearestNeighborGrad(dy, size) has the size of the original.
std::vector<Output> LowerNearestGrad(const Node& node) {
  const Output dy = node.input(0), cells = Concat({Stack({SizeAlong(dy, 0)}), node.input(1)}, 0);
  const auto resize = [&](const Output& positions) {
    const auto& options = node.params.as<ResizeOptions>();
    return Squeeze(ResizeNearestNeighbor(ExpandDims(positions, 3), ExtentOf(dy), options), {3});
  };
  return {Reshape(SumToSources(dy, cells, resize), Concat({cells, Stack({SizeAlong(dy, 3)})}, 0))};
}

std::vector<Output> BilinearGradient(const Backward& op);
std::vector<Output> NearestGradient(const Backward& op);

template <auto kResize>
std::vector<Output> ResizeAgain(const Backward& op) {
  return {kResize(op.dy(), ExtentOf(op.x()), op.params<ResizeOptions>())};
}

Params ParseNorm(AttrReader& attrs) {
  const LocalResponseNormOptions defaults;
  const LocalResponseNormOptions options{
      attrs.Optional("depth_radius", defaults.radius), attrs.Optional("bias", defaults.bias),
      attrs.Optional("alpha", defaults.alpha), attrs.Optional("beta", defaults.beta)};
  if (options.radius < 0) attrs.Fail("depth_radius", "cannot be negative");
  return Params::Of(options);
}

Result<Shape> NormGradShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, CommonShape(node));
  return AsImage(shape);
}

// LRNGrad(dy, x, y). With s = bias + alpha * sum(x^2), y is x * s^-beta.
std::vector<Output> LowerNormGrad(const Node& node) {
  const auto [radius, bias, alpha, beta] = node.params.as<LocalResponseNormOptions>();
  const Output dy = node.input(0), x = node.input(1), y = node.input(2);
  const Output channels = SizeAlong(x, 3),
               reach = Minimum(channels, std::min(radius, kLargestSetting));
  const Output band =
      MatrixBandPart(Fill(Stack({channels, channels}), ScalarLike(x, 1)), reach, reach);
  const Output s = BatchMatMul(Square(x), band) * alpha + bias;
  return {Pow(s, -beta) * dy - BatchMatMul(dy * y / s, band) * x * (2.0 * alpha * beta)};
}

std::vector<Output> NormGradient(const Backward& op);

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

std::vector<Output> PatchesGradient(const Backward& op) {
  const auto& window = op.params<Window>();
  const Output x = op.x(), cell = Stack({window.sizes().num_elements(), SizeAlong(x, 3)});
  const Output taps = Reshape(op.dy(), Concat({CellsOf(op.dy()), cell}, 0));
  const auto extract = [&](const Output& positions) {
    return AddNodeLike(
               op.node(), {ExpandDims(positions + 1, 3)},
               AttrsOf(op.node(), {"ksizes", "strides", "rates", "padding", "explicit_paddings"})) -
           1;
  };
  return {ReshapeLike(SumToSources(taps, CellsOf(x), extract), x)};
}

constexpr OpDef ResizeOp(std::string_view name, std::string_view schema,
                         Status (*infer)(Inference&), GradientRule gradient,
                         Lowering lower = nullptr) {
  return {.name = name,
          .schema = {schema, kNumbers},
          .parse = ParseResize,
          .infer = infer,
          .shape_inputs = {1, 1},
          .lower = lower,
          .gradient = gradient};
}

constexpr DTypeSet kNormalised = kHalves | DTypeSet{kFloat32};

constexpr OpDef kImageOps[] = {
    {.name = "ExtractImagePatches",
     .schema =
         {"images: T -> patches: T; ksizes: [int], strides: [int], rates: [int], padding: string",
          kNumbersAndBool},
     .parse = ParsePatches,
     .infer = InferWithShape<PatchesShape>,
     .gradient = PatchesGradient},
    {.name = "LRN",
     .schema = {"input: T -> output: T; depth_radius: int = 5, bias: float = 1, alpha: float = 1, "
                "beta: float = 0.5, T: type = float32",
                kNormalised},
     .parse = ParseNorm,
     .infer = InferWithShape<ImageShape>,
     .gradient = NormGradient},
    {.name = "LRNGrad",
     .schema = {"input_grads: T, input_image: T, output_image: T -> output: T; depth_radius: int = "
                "5, bias: float = 1, alpha: float = 1, beta: float = 0.5, T: type = float32",
                kNormalised},
     .parse = ParseNorm,
     .infer = InferWithShape<NormGradShape>,
     .lower = LowerNormGrad,
     .gradient = ThroughLowering},
    ResizeOp("ResizeBilinear",
             "images: T, size: int32 -> resized_images: float32; align_corners: bool = false, "
             "half_pixel_centers: bool = false",
             InferResize<true>, BilinearGradient, CastToFloat32First),
    {.name = "ResizeBilinearGrad",
     .schema = {"grads: float32, original_image: T -> output: T; align_corners: bool = false, "
                "half_pixel_centers: bool = false",
                kFloats},
     .parse = ParseResize,
     .infer = InferWithShape<OriginalShape, 1>,
     .lower = ComputeInFloat32,
     .gradient = ResizeAgain<ResizeBilinear>},
    ResizeOp("ResizeNearestNeighbor",
             "images: T, size: int32 -> resized_images: T; align_corners: bool = false, "
             "half_pixel_centers: bool = false",
             InferResize<false>, NearestGradient),
    ResizeOp("ResizeNearestNeighborGrad",
             "grads: T, size: int32 -> output: T; align_corners: bool = false, half_pixel_centers: "
             "bool = false",
             InferResize<false>, ResizeAgain<ResizeNearestNeighbor>, LowerNearestGrad),
};

Attrs ToAttrs(const ResizeOptions& options) {
  return {{"align_corners", options.alignment == ResizeAlignment::kCorners},
          {"half_pixel_centers", options.alignment == ResizeAlignment::kHalfPixel}};
}

std::vector<Output> BilinearGradient(const Backward& op) {
  return {AddNode(OpNamed(kImageOps, "ResizeBilinearGrad"), {op.dy(), op.x()},
                  ToAttrs(op.params<ResizeOptions>()))};
}

std::vector<Output> NearestGradient(const Backward& op) {
  return {AddNode(OpNamed(kImageOps, "ResizeNearestNeighborGrad"), {op.dy(), ExtentOf(op.x())},
                  ToAttrs(op.params<ResizeOptions>()))};
}

std::vector<Output> NormGradient(const Backward& op) {
  return {AddNode(OpNamed(kImageOps, "LRNGrad"), {op.dy(), op.x(), op.y()},
                  AttrsOf(op.node(), {"depth_radius", "bias", "alpha", "beta"}))};
}

}  // namespace

std::span<const OpDef> ImageOps() { return kImageOps; }

Output ResizeBilinear(const Input& images, const Input& size, const ResizeOptions& options) {
  return AddNode(OpNamed(kImageOps, "ResizeBilinear"), {images, size}, ToAttrs(options));
}

Output ResizeNearestNeighbor(const Input& images, const Input& size, const ResizeOptions& options) {
  return AddNode(OpNamed(kImageOps, "ResizeNearestNeighbor"), {images, size}, ToAttrs(options));
}

Output LocalResponseNorm(const Input& images, const LocalResponseNormOptions& options) {
  return AddNode(OpNamed(kImageOps, "LRN"), {images},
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
  return AddNode(OpNamed(kImageOps, "ExtractImagePatches"), {images}, std::move(attrs));
}

}  // namespace weir
