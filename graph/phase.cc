#include "weir/graph/phase.h"

#include "weir/core/errors.h"
#include "weir/graph/backward.h"
#include "weir/graph/builder.h"
#include "weir/graph/function.h"
#include "weir/graph/hints.h"
#include "weir/graph/node.h"
#include "weir/graph/sizes.h"

namespace weir {
namespace {

Status InferIfTraining(Inference& node) {
  const Shape &training = node.shape(0), &inference = node.shape(1);
  if (!training.CompatibleWith(inference)) return InvalidArgument("the two shapes differ");
  node.AddOutput(node.dtype(0), EitherShape(training, inference));
  return {};
}

// Each phase is differentiated by itself, so only one of the two is wanted.
std::vector<Output> IfTrainingGradient(const Backward& op) { return {op.dy(), op.dy()}; }

std::optional<Size> SizeInBothPhases(Sizes& sizes, const Node& node, int axis) {
  const Size size = sizes.Of({node.inputs[0], axis});
  return size == sizes.Of({node.inputs[1], axis}) ? std::optional(size) : std::nullopt;
}

}  // namespace

constexpr OpDef kIfTrainingOp = {
    .name = "WeirIfTraining",
    .schema = {"in_training: T, in_inference: T -> output: T", kAllValues},
    .infer = InferIfTraining,
    .size_of = SizeInBothPhases,
    .gradient = IfTrainingGradient};

Value InputInPhase(const Node& choice, Phase phase) {
  return choice.inputs[phase == Phase::kTraining ? 0 : 1];
}

bool IsTrainingStep(const Node& node) { return node.attrs.contains(kTrainsHint); }

Output IfTraining(const Input& in_training, const Input& in_inference) {
  return AddNode(kIfTrainingOp, {in_training, in_inference});
}

Output TrainingStep(const Graph& graph, const std::vector<Output>& dependencies,
                    std::string_view name, std::source_location here) {
  const ControlScope scope(graph, dependencies);
  return AddNode(kNoOp, {}, {{std::string(kTrainsHint), true}}, {name, &graph, here});
}

}  // namespace weir
