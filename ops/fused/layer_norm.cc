
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/fused/families.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/reduce.h"

namespace weir {
namespace {

Params ParseLayerNorm(AttrReader& attrs) {
  return Params::Of(LayerNormParams{attrs.Get<float>("epsilon"), attrs.Get<bool>("centred")});
}

Result<Shape> NormalisedShape(const Inference& node) {
  const Shape& shape = node.shape(0);
  if (shape.rank() == 0) return InvalidArgument("the input must have at least 1 axis");
  if (node.num_inputs() > 3) return InvalidArgument("it takes x, a scale and an offset");
  const Shape row = {shape[shape.rank() - 1]};
  for (int i = 1; i < node.num_inputs(); ++i) {
    if (node.shape(i).CompatibleWith(row)) continue;
    return InvalidArgument("the scale and the offset must have the shape ", row);
  }
  return shape;
}

std::vector<Output> DecomposeLayerNorm(const Node& node) {
  const auto [epsilon, centred] = node.params.as<LayerNormParams>();
  const auto mean = [](const Output& x) { return Mean(x, -1, {.keep_dims = true}); };
  Output y = centred ? node.input(0) - mean(node.input(0)) : node.input(0);
  y = y / Sqrt(mean(Square(y)) + epsilon);
  if (node.inputs.size() > 1) y = y * node.input(1);
  return {node.inputs.size() > 2 ? y + node.input(2) : y};
}

constexpr OpDef kLayerNormOps[] = {
    {.name = "WeirLayerNorm",
     .schema = {"inputs: T*N -> output: T; epsilon: float, centred: bool = true", kFloats},
     .parse = ParseLayerNorm,
     .infer = InferWithShape<NormalisedShape>,
     .size_of = SizeOfFirstInput,
     .decompose = RoundingOnce<DecomposeLayerNorm>,
     .gradient = ThroughDecomposition},
};

}  // namespace

std::span<const OpDef> LayerNormOps() { return kLayerNormOps; }

Output LayerNorm(const std::vector<Input>& inputs, const LayerNormParams& params) {
  return AddNode(
      OpNamed(kLayerNormOps, "WeirLayerNorm"), inputs,
      {{"N", std::ssize(inputs)}, {"epsilon", params.epsilon}, {"centred", params.centred}});
}

}  // namespace weir
