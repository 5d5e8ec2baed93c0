#include "weir/generate/take_branch.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "weir/core/errors.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/replace.h"

namespace weir {
namespace {

// Adds the function's nodes to the call's graph, and returns its results.
Result<std::vector<Output>> Inline(const Node& call, const Function& function) {
  WEIR_RETURN_IF_ERROR(function.fault);
  GraphState& state = *call.graph;
  absl::flat_hash_map<const Node*, Value> copies;
  for (size_t i = 0; i < function.parameters.size(); ++i)
    copies[function.parameters[i].node] = call.inputs[i + 1];
  const auto copy_of = [&](Value value) {
    const Value first = copies.at(value.node);
    return Value{first.node, first.index + value.index};
  };
  WEIR_ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOf(function));
  for (const Node* node : nodes) {
    if (copies.contains(node)) continue;
    Node copy = *node;
    copy.name = state.UniqueName(node->name);
    for (Value& input : copy.inputs) input = copy_of(input);
    for (const Node*& control : copy.controls) control = copies.at(control).node;
    Node& added = state.Add(std::move(copy));
    if (added.op != nullptr && added.fault.ok() && !added.inputs.empty())
      WEIR_RETURN_IF_ERROR(added.Blame(InferOutputs(added)));
    copies[node] = {&added};
  }
  std::vector<Output> effects(function.effects.size()), results(function.results.size());
  std::ranges::transform(function.effects, effects.begin(),
                         [&](const Node* effect) { return copies.at(effect).output(); });
  const ControlScope after(GraphAccess::GraphOf(call), effects);
  std::ranges::transform(function.results, results.begin(),
                         [&](Value result) { return Identity(copy_of(result).output()); });
  return results;
}

}  // namespace

Result<Graph> TakeBranch(const Graph& graph, std::string_view condition, bool then) {
  WEIR_ASSIGN_OR_RETURN(const Graph copy, ReplaceOutputs(graph, {}));
  const Value flag = GraphAccess::ValueOf(copy.Find(condition));
  std::vector<Replacement> replacements;
  for (const Node* node : GraphAccess::State(copy)->nodes()) {
    const Control* control = ControlOf(*node);
    if (control == nullptr || control->kind != Control::Kind::kIf) continue;
    Value own = node->inputs[0];
    while (own.node->op != nullptr && (own.node->op->traits.view || own.node->op == &kIdentityOp))
      own = own.node->inputs[0];
    if (own != flag) continue;
    WEIR_ASSIGN_OR_RETURN(const std::vector<Output> results,
                          Inline(*node, *control->functions[then ? 0 : 1]));
    for (int i = 0; i < std::ssize(results); ++i)
      replacements.push_back({Value{node, i}.output(), results[i]});
  }
  return ReplaceOutputs(copy, replacements);
}

}  // namespace weir
