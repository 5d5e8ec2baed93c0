#include "weir/ops/planes.h"

#include <limits>

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/plane_job.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scan.h"

namespace weir::image {
namespace {

using enum Primitive;

constexpr Window::Names kNames = {"ksize", "strides", "dilations"};

template <Primitive kPrimitive>
Params Parse(AttrReader& attrs) {
  return Params::Of(
      Request{kPrimitive, Window::Parse(attrs, kNames, 2), attrs.Optional("image_shape", Shape())});
}

Result<Shape> PlaneResultShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(
      Job job, Job::Of(node.params<Request>(), node.shape(0), node.shape(node.num_inputs() - 1)));
  return std::move(job.result);
}

Output Add(const Request& request, const std::vector<Input>& inputs);

// Another primitive with the op's window.
Output Apply(Primitive primitive, const Backward& op, const std::vector<Input>& inputs,
             const Shape& image = {}) {
  return Add({primitive, op.params<Request>().window, image}, inputs);
}

template <Primitive kAdjoint>
std::vector<Output> ApplyAdjoint(const Backward& op) {
  return {Apply(kAdjoint, op, {op.dy()})};
}

std::vector<Output> Im2ColGradient(const Backward& op) {
  const Output x = op.x();
  const Shape image = x.shape().rank() == 4 ? AxesFrom(x.shape(), 1) : x.shape();
  if (image.known()) return {Apply(kCol2Im, op, {op.dy()}, image)};
  // Col2Im has the image's shape as an attribute, so it cannot wait for Bind.
  const auto copy = [&](const Output& positions) {
    return Apply(kIm2Col, op, {positions + 1}) - 1;
  };
  return {ReshapeLike(SumToSources(op.dy(), SizesOf(x), copy), x)};
}

std::vector<Output> MaxPoolGradient(const Backward& op) {
  return {Apply(kMaxPoolBackward, op, {op.x(), op.dy()})};
}

// Each window takes the gradient of the cell that it passed its own to.
std::vector<Output> MaxPoolBackwardGradient(const Backward& op) {
  if (!op.wanted(1)) return {};
  const Output x = op.x(0), planes = Stack({-1, 1, SizeAlong(x, -2), SizeAlong(x, -1)});
  const auto windows = [&](const Output& cells) {
    return Apply(kIm2Col, op, {Reshape(cells, planes)});
  };
  const Output candidates =
      Select(windows(Fill(SizesOf(x), true)), windows(x), -std::numeric_limits<double>::infinity());
  const Output taken =
      Gather(windows(op.dy()), ArgMax(candidates, 2), {.axis = 2, .batch_axes = 2});
  return {Output(), ReshapeLike(taken, op.x(1))};
}

#define WEIR_RESULT                                                                              \
  " -> output: T; ksize: [int], strides: [int], dilations: [int] = [1 1 1 1], padding: string, " \
  "explicit_paddings: [int] = [], data_format: string = 'NHWC', image_shape: shape = ?"

template <Primitive kPrimitive>
constexpr OpDef PlanesOp(std::string_view name, GradientRule gradient) {
  return {.name = name,
          .schema = {kPrimitive == kMaxPoolBackward ? "x: T, gradient: T" WEIR_RESULT
                                                    : "x: T" WEIR_RESULT,
                     Computes(kPrimitive) ? kFloats : kNumbersAndBool},
          .parse = Parse<kPrimitive>,
          .infer = InferWithShape<PlaneResultShape>,
          .gradient = gradient};
}

// In the order of Primitive.
constexpr OpDef kPlanesOps[] = {
    PlanesOp<kIm2Col>("WeirIm2Col", Im2ColGradient),
    PlanesOp<kCol2Im>("WeirCol2Im", ApplyAdjoint<kIm2Col>),
    PlanesOp<kMaxPool>("WeirMaxPool", MaxPoolGradient),
    PlanesOp<kMaxPoolBackward>("WeirMaxPoolBackward", MaxPoolBackwardGradient),
    PlanesOp<kPad>("WeirPad", ApplyAdjoint<kCrop>),
    PlanesOp<kCrop>("WeirCrop", ApplyAdjoint<kPad>),
};

Output Add(const Request& request, const std::vector<Input>& inputs) {
  Attrs attrs = request.window.ToAttrs(kNames);
  if (request.primitive == kCol2Im) attrs.emplace("image_shape", request.image);
  return AddNode(kPlanesOps[static_cast<int>(request.primitive)], inputs, std::move(attrs));
}

}  // namespace

Output Im2Col(const Input& x, const WindowOptions& options) {
  return Add(Request::Of(kIm2Col, options), {x});
}

Output Col2Im(const Input& columns, const Shape& shape, const WindowOptions& options) {
  return Add(Request::Of(kCol2Im, options, shape), {columns});
}

Output MaxPool(const Input& x, const PoolOptions& options) {
  return Add(Request::Of(kMaxPool, options), {x});
}

Output MaxPoolBackward(const Input& x, const Input& gradient, const PoolOptions& options) {
  return Add(Request::Of(kMaxPoolBackward, options), {x, gradient});
}

Output Pad(const Input& x, const ExplicitPadding& margins) {
  return Add(Request::Of(kPad, margins), {x});
}

Output Crop(const Input& x, const ExplicitPadding& margins) {
  return Add(Request::Of(kCrop, margins), {x});
}

}  // namespace weir::image

namespace weir {

std::span<const OpDef> PlaneOps() { return image::kPlanesOps; }

}  // namespace weir
