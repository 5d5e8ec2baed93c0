#include "weir/ops/planes.h"

#include "weir/graph/builder.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/plane_job.h"

namespace weir::image {
namespace {

using enum Primitive;

constexpr Window::Names kNames = {"ksize", "strides", "dilations"};

template <Primitive kPrimitive>
Params Parse(AttrReader& attrs) {
  return Params::Of(
      Request{kPrimitive, Window::Parse(attrs, kNames, 2), attrs.Optional("image_shape", Shape())});
}

Result<Shape> ResultShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(
      Job job, Job::Of(node.params<Request>(), node.shape(0), node.shape(node.num_inputs() - 1)));
  return std::move(job.result);
}

template <Primitive kPrimitive>
constexpr OpDef Op(std::string_view name) {
  return {.name = name,
          .arity = kPrimitive == kMaxPoolBackward ? 2 : 1,
          .types = {{{"T", Computes(kPrimitive) ? kFloats : kNumbers | DTypeSet{kBool}, {0, -1}}}},
          .parse = Parse<kPrimitive>,
          .infer = InferWithShape<ResultShape>,
          .traits = {.widens_halves = Computes(kPrimitive)}};
}

// In the order of Primitive.
constexpr OpDef kOps[] = {
    Op<kIm2Col>("WeirIm2Col"),   Op<kCol2Im>("WeirCol2Im"),
    Op<kMaxPool>("WeirMaxPool"), Op<kMaxPoolBackward>("WeirMaxPoolBackward"),
    Op<kPad>("WeirPad"),         Op<kCrop>("WeirCrop"),
};

Output Add(const Request& request, const std::vector<Input>& inputs) {
  Attrs attrs = request.window.ToAttrs(kNames);
  if (request.primitive == kCol2Im) attrs.emplace("image_shape", request.image);
  return AddNode(kOps[static_cast<int>(request.primitive)], inputs, std::move(attrs));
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

std::span<const OpDef> PlaneOps() { return image::kOps; }

}  // namespace weir
