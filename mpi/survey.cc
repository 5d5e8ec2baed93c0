#include "weir/mpi/survey.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"

namespace weir::mpi {
namespace {

using Nodes = std::vector<const Node*>;

void NeedsInTraining(const Node& node, Nodes& needed) {
  if (node.op != &kIfTrainingOp || node.inputs.size() != 2) return InputsAndControls(node, needed);
  needed.insert(needed.end(), node.controls.begin(), node.controls.end());
  needed.push_back(InputInPhase(node, Phase::kTraining).node);
}

// An earlier step in the same run looks after its own variables.
void NeedsWithinStep(const Node& node, Nodes& needed) {
  if (!IsTrainingStep(node)) NeedsInTraining(node, needed);
}

// Each after those that it needs.
Nodes NodesFor(const std::vector<Output>& outputs, Needs needs = NeedsInTraining) {
  Nodes roots(outputs.size());
  std::ranges::transform(outputs, roots.begin(),
                         [](const Output& output) { return GraphAccess::ValueOf(output).node; });
  return PostOrder(roots, needs).nodes;
}

Nodes NodesIn(const Function& function) { return GraphAccess::State(function.graph)->nodes(); }

// `nodes`, and then those of the functions that they call, each function once.
Nodes WithCallees(Nodes nodes) {
  absl::flat_hash_set<const Function*> seen;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Control* control = ControlOf(*nodes[i]);
    if (control == nullptr) continue;
    for (const FunctionPtr& function : control->functions) {
      if (!seen.insert(function.get()).second) continue;
      const Nodes inner = NodesIn(*function);
      nodes.insert(nodes.end(), inner.begin(), inner.end());
    }
  }
  return nodes;
}

// The variables, or in a function the parameters, that `nodes` write to.
absl::flat_hash_set<const Node*> WrittenBy(const Nodes& nodes) {
  absl::flat_hash_set<const Node*> written;
  for (const Node* node : nodes) {
    const int writes = node->op != nullptr ? node->op->traits.writes : 0;
    for (int i = 0; i < std::min<int>(writes, node->inputs.size()); ++i) {
      written.insert(node->inputs[i].node);
    }
    const Control* control = ControlOf(*node);
    if (control == nullptr) continue;
    for (const FunctionPtr& function : control->functions) {
      const absl::flat_hash_set<const Node*> inner = WrittenBy(NodesIn(*function));
      for (size_t i = 0; i < function->parameters.size(); ++i) {
        if (!inner.contains(function->parameters[i].node)) continue;
        written.insert(node->inputs[control->first_argument() + i].node);
      }
    }
  }
  return written;
}

// Whether an attribute may differ with a rank's data. A function is compared by its nodes.
bool IsRanksOwn(const Attrs::value_type& entry) {
  const auto& [name, attr] = entry;
  return name == "seed" || name == "seed2" || std::holds_alternative<Shape>(attr) ||
         std::holds_alternative<std::vector<Shape>>(attr) ||
         std::holds_alternative<ConstantPtr>(attr) || std::holds_alternative<FunctionPtr>(attr) ||
         std::holds_alternative<std::vector<FunctionPtr>>(attr);
}

// Null unless the node is a constant with one element, as an optimiser's settings are.
const Tensor* SettingIn(const Node& node) {
  const Tensor* value =
      node.op == &kConstOp && node.inferred ? Value{&node}.constant()->held() : nullptr;
  return value != nullptr && value->num_elements() == 1 ? value : nullptr;
}

}  // namespace

// By depth, which is also how the schedule orders its results.
std::vector<size_t> OrderOfArrival(const std::vector<Output>& gradients) {
  absl::flat_hash_map<const Node*, int> depths;
  for (const Node* node : NodesFor(gradients)) {
    int depth = 0;
    for (const Value& input : node->inputs) depth = std::max(depth, depths[input.node] + 1);
    depths[node] = depth;
  }
  std::vector<size_t> order(gradients.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](size_t i) { return depths.at(GraphAccess::ValueOf(gradients[i]).node); });
  return order;
}

std::vector<Output> VariablesWrittenFor(const std::vector<Output>& outputs) {
  const Nodes nodes = NodesFor(outputs, NeedsWithinStep);
  const absl::flat_hash_set<const Node*> written = WrittenBy(nodes);
  std::vector<Output> variables;
  for (const Node* node : nodes) {
    if (IsVariable(*node) && written.contains(node)) variables.push_back(Value{node}.output());
  }
  return variables;
}

std::vector<Fact> FactsOf(const Output& step, const std::vector<Output>& gradients) {
  const Nodes model = WithCallees(NodesFor(gradients));
  const absl::flat_hash_set<const Node*> in_model(model.begin(), model.end());

  // The model comes first, so that the first difference is a cause and not a consequence. Nodes go
  // by their positions, since one that a single rank adds for itself may rename others.
  Nodes nodes = model;
  for (const Node* node : WithCallees(NodesFor({step}))) {
    if (!in_model.contains(node)) nodes.push_back(node);
  }
  absl::flat_hash_map<const Node*, size_t> positions;
  std::vector<Fact> facts;
  for (const Node* node : nodes) {
    Fact& fact = facts.emplace_back(node->op_name + "(", node->Describe());
    for (const Value& input : node->inputs) {
      absl::StrAppend(&fact.identity, positions[input.node], ":", input.index, ",");
    }
    Attrs shared = node->attrs;
    std::erase_if(shared, IsRanksOwn);
    AppendIdentity(shared, fact.identity);
    if (const Tensor* setting = SettingIn(*node); setting && !in_model.contains(node)) {
      Value{node}.constant()->AppendIdentity(fact.identity);
      absl::StrAppend(&fact.text, " = ", setting->ToString());
    }
    positions[node] = facts.size();
  }
  return facts;
}

std::vector<const Node*> RandomNodesOf(const Graph& graph) {
  Nodes nodes = WithCallees(GraphAccess::State(graph)->nodes());
  std::erase_if(nodes, [](const Node* node) {
    return !node->inferred || node->op->resource.kind != RandomStream::kKind;
  });
  return nodes;
}

}  // namespace weir::mpi
