#include "weir/nn/weights.h"

#include <algorithm>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/graph/names.h"
#include "weir/graph/variable.h"
#include "weir/graph/variable_ops.h"
#include "weir/nn/find_weights.h"
#include "weir/nn/retrofit.h"

namespace weir::nn {
namespace {

Status MakeVariable(Editor& editor, const Node& constant) {
  const Output initial = editor.Duplicate(constant, constant.name + ">initial");
  const PartOfLayer scope(constant, "trained");
  return editor.Redefine(constant, Variable(editor.graph(), "variable", initial));
}

Result<Graph> Trainable(const Graph& graph, const Selection& selection) {
  WEIR_ASSIGN_OR_RETURN(const Graph in_floats, WithoutRoundedInputs(graph));
  WEIR_ASSIGN_OR_RETURN(Editor editor, Editor::Of(in_floats));
  const auto is_float = [](const FoundWeight& weight, const WeightUse&) {
    return !weight.quantized;
  };
  WEIR_ASSIGN_OR_RETURN(
      const std::vector<FoundWeight> weights,
      SelectWeights(editor.graph(), selection, "layer with weights in floats", is_float));
  // Copies come first, while what they copy is still a constant.
  for (const FoundWeight& weight : weights) {
    if (!weight.source->inputs.empty())
      WEIR_RETURN_IF_ERROR(
          editor.Redefine(*weight.source, Value{Unnamed(weight.value).node}.output()));
  }
  for (const FoundWeight& weight : weights) {
    WEIR_RETURN_IF_ERROR(IsVariable(*weight.source) ? SetTrainable(editor, *weight.source, true)
                                                    : MakeVariable(editor, *weight.source));
  }
  WEIR_ASSIGN_OR_RETURN(const Graph changed, editor.Finish());
  WEIR_RETURN_IF_ERROR(CheckGradientsPass(changed));
  return WithWholeLayers(changed);
}

Result<Graph> Frozen(const Graph& graph, const Selection& selection) {
  WEIR_ASSIGN_OR_RETURN(Editor editor, Editor::Of(graph));
  WEIR_ASSIGN_OR_RETURN(
      const std::vector<FoundWeight> weights,
      SelectWeights(editor.graph(), selection, "layer", [](const auto&...) { return true; }));
  for (const FoundWeight& weight : weights) {
    if (IsVariable(*weight.source))
      WEIR_RETURN_IF_ERROR(SetTrainable(editor, *weight.source, false));
  }
  return editor.Finish();
}

}  // namespace

std::vector<WeightInfo> Weights(const Graph& graph) {
  std::vector<WeightInfo> all;
  for (const auto& [source, value, quantized, uses] : FindWeights(graph)) {
    WeightInfo& info = all.emplace_back(source->name, value.output());
    info.quantized = quantized;
    info.trainable = IsVariable(*source) && InfoOf(*source).trainable;
    for (const WeightUse& use : uses) {
      if (const std::string_view layer = LayerNameOf(*use.layer);
          std::ranges::count(info.layers, layer) == 0)
        info.layers.emplace_back(layer);
    }
  }
  return all;
}

Result<Graph> MakeTrainable(const Graph& graph, const Selection& weights) {
  const Result<Graph> result = UnlessOutOfMemory([&] { return Trainable(graph, weights); });
  return result.ok() ? result : result.status().WithContext("MakeTrainable");
}

Result<Graph> MakeFrozen(const Graph& graph, const Selection& weights) {
  const Result<Graph> result = UnlessOutOfMemory([&] { return Frozen(graph, weights); });
  return result.ok() ? result : result.status().WithContext("MakeFrozen");
}

}  // namespace weir::nn
