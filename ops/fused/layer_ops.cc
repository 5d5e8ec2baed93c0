#include "weir/ops/fused/layer_ops.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/op_rows.h"

namespace weir {
namespace {

constexpr DTypeSet kImages = {kFloat32};

Params ParsePlacement(AttrReader& attrs) {
  return Params::Of(Placement{attrs.Get<int64_t>("first"), attrs.Get<int64_t>("channels")});
}

Status InferPlaced(Inference& node) {
  Shape shape = node.shape(node.num_inputs() - 1);
  shape.set(3, node.params<Placement>().channels);
  if (node.num_inputs() == 2 && !shape.CompatibleWith(node.shape(0))) {
    return InvalidArgument("the shapes must match on every axis but 3");
  }
  node.AddOutput(kFloat32, std::move(shape));
  return {};
}

Status InferWithMeans(Inference& node) {
  const Shape& shape = node.shape(0);
  node.AddOutput(kFloat32, shape);
  node.AddOutput(kFloat32, {shape[0], 1, 1, shape[3]});
  return {};
}

Params ParseInterleave(AttrReader& attrs) {
  return Params::Of(InterleaveParams{attrs.Get<int64_t>("first"), attrs.Get<int64_t>("pairs")});
}

Result<Shape> InterleavedShape(const Inference& node) {
  const auto [first, pairs] = node.params<InterleaveParams>();
  WEIR_ASSIGN_OR_RETURN(Shape shape, Merge(node.shape(0), node.shape(1)));
  if (shape.rank() < 1 || first < 0 || pairs < 0 || shape.sizes().back() - pairs < first) {
    return InvalidArgument("the last axis must have ", pairs, " elements from ", first, " on");
  }
  WEIR_ASSIGN_OR_RETURN(const int64_t size, MultiplySizes(2, pairs));
  shape.set(shape.rank() - 1, size);
  return shape;
}

constexpr OpDef kInterleaveOp = {
    .name = "_Interleave",
    .schema = {"a: T, b: T -> output: T; first: int, pairs: int", kImages},
    .parse = ParseInterleave,
    .infer = InferWithShape<InterleavedShape>};
constexpr OpDef kPlaceOp = {
    .name = "_Place",
    .schema = {"images: T*N -> output: T; first: int, channels: int", kImages},
    .parse = ParsePlacement,
    .infer = InferPlaced};

constexpr OpDef kWithMeansOp = {.name = "_WithMeans",
                                .schema = {"x: T -> output: T, means: T", kImages},
                                .infer = InferWithMeans};

}  // namespace

Output Place(const std::optional<Output>& wide, const Output& x, const Placement& placement) {
  return AddNode(kPlaceOp, wide ? std::vector<Input>{*wide, x} : std::vector<Input>{x},
                 {{"first", placement.first}, {"channels", placement.channels}});
}

Output Interleave(const Input& a, const Input& b, const InterleaveParams& params) {
  return AddNode(kInterleaveOp, {a, b}, {{"first", params.first}, {"pairs", params.pairs}});
}

std::vector<Output> WithMeans(const Output& x) { return AllOutputs(AddNode(kWithMeansOp, {x}), 2); }

}  // namespace weir
