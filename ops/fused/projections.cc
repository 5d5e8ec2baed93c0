#include "weir/ops/fused/projections.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/geometry/axes.h"

namespace weir {
namespace {

using Flags = std::vector<int64_t>;

Params ParseProjections(AttrReader& attrs) {
  ProjectionsParams params = {.norm_inputs = static_cast<int>(attrs.Get<int64_t>("norm_inputs")),
                              .activation = attrs.Get<std::string>("activation"),
                              .gated = attrs.Get<bool>("gated")};
  if (attrs.Get<bool>("normed"))
    params.norm = {attrs.Get<float>("epsilon"), attrs.Get<bool>("centred")};
  const auto transposed = attrs.Get<Flags>("transposed"), biased = attrs.Get<Flags>("biased");
  for (size_t i = 0; i < transposed.size(); ++i)
    params.layers.push_back({transposed[i] != 0, biased[i] != 0});
  return Params::Of(std::move(params));
}

Status InferProjections(Inference& node) {
  const auto& params = node.params<ProjectionsParams>();
  Shape shape = node.shape(0);
  const int last = shape.rank() - 1;
  int input = 1 + params.norm_inputs;
  for (const auto [transposed, has_bias] : params.layers) {
    const Shape& matrix = node.shape(input);
    WEIR_RETURN_IF_ERROR(Merge(Shape{node.shape(0)[last]}, Shape{matrix[transposed]}).status());
    shape.set(last, matrix[!transposed]);
    node.AddOutput(kFloat32, shape);
    if (params.gated) break;
    input += 1 + has_bias;
  }
  return {};
}

constexpr OpDef kProjectionsOp = {
    .name = "_Projections",
    .schema =
        {"inputs: T*N -> outputs: Tout...; normed: bool, epsilon: float, centred: bool, "
         "norm_inputs: int, transposed: [int], biased: [int], activation: string, gated: bool",
         DTypeSet{kFloat32}},
    .parse = ParseProjections,
    .infer = InferProjections,
    .traits = {.outputs_alike = true},
    .size_of = SizeOfFirstInput};

}  // namespace

std::vector<Output> Projections(const std::vector<Input>& inputs, const ProjectionsParams& params) {
  Flags transposed, biased;
  for (const ProjectionsParams::Layer& layer : params.layers) {
    transposed.push_back(layer.transposed);
    biased.push_back(layer.has_bias);
  }
  const LayerNormParams norm = params.norm.value_or(LayerNormParams());
  const int count = params.gated ? 1 : static_cast<int>(params.layers.size());
  return AllOutputs(AddNode(kProjectionsOp, inputs,
                            {{"N", std::ssize(inputs)},
                             {"Tout", std::vector<DType>(count, kFloat32)},
                             {"normed", params.norm.has_value()},
                             {"epsilon", norm.epsilon},
                             {"centred", norm.centred},
                             {"norm_inputs", int64_t{params.norm_inputs}},
                             {"transposed", transposed},
                             {"biased", biased},
                             {"activation", params.activation},
                             {"gated", params.gated}}),
                    count);
}

}  // namespace weir
