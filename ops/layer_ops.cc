#include "weir/ops/layer_ops.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"

namespace weir {
namespace {

constexpr InputTypes kImages = {"T", {kFloat32}, {0, -1}};

Params ParsePlacement(AttrReader& attrs) {
  return Params::Of(
      Placement{attrs.Required<int64_t>("first"), attrs.Required<int64_t>("channels")});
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

constexpr OpDef kPlaceOp = {.name = "_Place",
                            .arity = {1, 2},
                            .types = {kImages},
                            .parse = ParsePlacement,
                            .infer = InferPlaced};

constexpr OpDef kWithMeansOp = {.name = "_WithMeans", .types = {kImages}, .infer = InferWithMeans};

}  // namespace

Output Place(const std::optional<Output>& wide, const Output& x, const Placement& placement) {
  return AddNode(kPlaceOp, wide ? std::vector<Input>{*wide, x} : std::vector<Input>{x},
                 {{"first", placement.first}, {"channels", placement.channels}});
}

std::vector<Output> WithMeans(const Output& x) { return AllOutputs(AddNode(kWithMeansOp, {x}), 2); }

}  // namespace weir
