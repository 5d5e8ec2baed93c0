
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

Output RowMean(const Output& x) { return Mean(x, -1, {.keep_dims = true}); }

Output Deviations(const Output& x, const LayerNormParams& params) {
  return params.centred ? x - RowMean(x) : x;
}

std::vector<Output> DecomposeLayerNorm(const Node& node) {
  const auto& params = node.params.as<LayerNormParams>();
  Output y = Deviations(node.input(0), params);
  y = y / Sqrt(RowMean(Square(y)) + params.epsilon);
  if (node.inputs.size() > 1) y = y * node.input(1);
  return {node.inputs.size() > 2 ? y + node.input(2) : y};
}

std::vector<Output> DecomposeLayerNormGradient(const Node& node) {
  const auto& params = node.params.as<LayerNormParams>();
  const Output dy = node.input(0), deviations = Deviations(node.input(1), params);
  const Output inverse = Rsqrt(RowMean(Square(deviations)) + params.epsilon),
               unit = deviations * inverse;
  return {(Deviations(dy, params) - unit * RowMean(dy * unit)) * inverse};
}

// That of x, for a norm with no scale.
constexpr OpDef kLayerNormGradOp = {
    .name = "_LayerNormGrad",
    .schema = {"dy: T, x: T -> dx: T; epsilon: float, centred: bool", kFloats},
    .parse = ParseLayerNorm,
    .infer = InferWithShape<CommonShape>,
    .size_of = SizeOfFirstInput,
    .decompose = RoundingOnce<DecomposeLayerNormGradient>,
    .gradient = ThroughDecomposition};

std::vector<Output> LayerNormGradient(const Backward& op) {
  const auto& params = op.params<LayerNormParams>();
  return EachWanted(op, [&](int i) {
    if (i > 0) return Unbroadcast(op, i, i == 1 ? op.dy() * LayerNorm({op.x()}, params) : op.dy());
    return AddNode(kLayerNormGradOp, {op.num_inputs() > 1 ? op.dy() * op.x(1) : op.dy(), op.x()},
                   {{"epsilon", params.epsilon}, {"centred", params.centred}});
  });
}

constexpr OpDef kLayerNormOps[] = {
    {.name = "WeirLayerNorm",
     .schema = {"inputs: T*N -> output: T; epsilon: float, centred: bool = true", kFloats},
     .parse = ParseLayerNorm,
     .infer = InferWithShape<NormalisedShape>,
     .size_of = SizeOfFirstInput,
     .decompose = RoundingOnce<DecomposeLayerNorm>,
     .gradient = LayerNormGradient},
};

}  // namespace

std::span<const OpDef> LayerNormOps() { return kLayerNormOps; }

Output LayerNorm(const std::vector<Input>& inputs, const LayerNormParams& params) {
  return AddNode(
      OpNamed(kLayerNormOps, "WeirLayerNorm"), inputs,
      {{"N", std::ssize(inputs)}, {"epsilon", params.epsilon}, {"centred", params.centred}});
}

}  // namespace weir
