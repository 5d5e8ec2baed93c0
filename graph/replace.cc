#include "weir/graph/replace.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/editor.h"
#include "weir/graph/hints.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"

namespace weir {
namespace {

// Later nodes may have the sizes of `from` built in, or if it came from ONNX even its value.
Status Check(const GraphState& graph, const Replacement& replacement) {
  const auto& [from, to] = replacement;
  for (const Output& output : {from, to}) {
    WEIR_RETURN_IF_ERROR(output.status());
    if (GraphAccess::ValueOf(output).node->graph == &graph) continue;
    return InvalidArgument("'", output.name(), "' is in another graph");
  }
  const Shape old = from.shape(), now = to.shape();
  const auto kept = [](int64_t before, int64_t after) { return before == kAny || before == after; };
  const bool fits = !old.has_rank() || (now.has_rank() && std::ranges::equal(old, now, kept));
  if (!fits || (from.dtype() != to.dtype() && from.dtype() != kUnknownDType)) {
    return InvalidArgument("'", from.name(), "' is ", from.dtype(), old, " but '", to.name(),
                           "' is ", to.dtype(), now);
  }
  const Node* record = graph.Find(kAssumptionsName);
  if (record == nullptr) return {};
  const auto assumed =
      AttrReader(record->attrs).Optional<std::vector<std::string>>(kAssumedHint, {});
  if (std::ranges::count(assumed, GraphAccess::ValueOf(from).node->name) == 0) return {};
  return InvalidArgument("the value of '", from.name(), "' was built into the model's nodes");
}

class Replacer {
 public:
  explicit Replacer(const GraphState& graph) : graph_(graph) {}

  Status Add(Value from, Value to) {
    const auto [entry, added] = targets_.try_emplace(from, Target{to});
    if (!added) return InvalidArgument("'", from.name(), "' is replaced twice");
    keeps_sizes_ &= from.shape().known() && !kIndices.contains(from.dtype());
    for (const Node* maker : PostOrder({&to.node, 1}).nodes) {
      if (std::ranges::count(maker->inputs, from) != 0) entry->second.exempt.insert(maker);
    }
    return {};
  }

  Result<Graph> Copy(std::vector<const Node*> ends) const {
    const Order order =
        PostOrder(Roots(std::move(ends)), [&](const Node& node, std::vector<const Node*>& needed) {
          needed.insert(needed.end(), node.controls.begin(), node.controls.end());
          for (const Value& input : node.inputs) needed.push_back(Read(node, input).node);
        });
    if (!order.cycle.empty() && PostOrder(graph_.nodes()).cycle.empty()) {
      return InvalidArgument("'", order.cycle[0]->name, "' would need itself");
    }
    std::vector<const Node*> nodes = order.nodes;
    std::ranges::sort(nodes, {}, &Node::id);

    Graph result;
    GraphState& state = *GraphAccess::State(result);
    state.file_extras = graph_.file_extras;
    absl::flat_hash_map<const Node*, Node*> copies;
    for (const Node* node : nodes) copies[node] = &state.Add(*node);
    for (const Node* node : order.nodes) {
      Node& copy = *copies.at(node);
      for (const Node*& control : copy.controls) control = copies.at(control);
      for (Value& input : copy.inputs) {
        input = Read(*node, input);
        input.node = copies.at(input.node);
      }
      if (!keeps_sizes_) copy.attrs.erase(std::string(kShortcutHint));
      if (!targets_.empty()) copy.attrs.erase(std::string(kFusedHint));
      if (const Value initial = InitialValueOf(*node); initial.node != nullptr) {
        copy.attrs[std::string(kInitialValueHint)] = initial.name();
        WEIR_RETURN_IF_ERROR(ParseAttrs(copy));
      }
      // Importing the model again would undo the replacements.
      if (copy.name == kAssumptionsName) copy.params = {};
      if (copy.op == nullptr || !copy.fault.ok() || copy.inputs.empty()) continue;
      if (!std::ranges::all_of(copy.inputs, &Node::inferred, &Value::node)) continue;
      const Status inferred = copy.Blame(InferOutputs(copy));
      if (node->inferred) WEIR_RETURN_IF_ERROR(inferred);
    }
    return result;
  }

 private:
  struct Target {
    Value to;
    absl::flat_hash_set<const Node*> exempt;
  };

  Value Read(const Node& reader, Value input) const {
    const auto found = targets_.find(input);
    if (found == targets_.end() || found->second.exempt.contains(&reader)) return input;
    const bool needs_variable = AsksIfInitialized(reader) || ChangedInputs(reader).contains(input);
    return needs_variable && !IsVariable(*found->second.to.node) ? input : found->second.to;
  }

  // A variable has that by name, and not as an input. The node is null if there is none.
  Value InitialValueOf(const Node& node) const {
    if (!IsVariable(node) || !node.inferred) return {};
    const VariableInfo info = InfoOf(node);
    const auto [name, index] = SplitOutputName(info.initial_value);
    return Read(node, {graph_.Find(name), index});
  }

  // What is there for its own sake: the ends, and the nodes that a hint names.
  std::vector<const Node*> Roots(std::vector<const Node*> roots) const {
    for (const Node* node : graph_.nodes()) {
      if (node->attrs.contains(kOutputHint)) roots.push_back(node);
      if (const Value initial = InitialValueOf(*node); initial.node) roots.push_back(initial.node);
    }
    return roots;
  }

  const GraphState& graph_;
  absl::flat_hash_map<Value, Target> targets_;
  bool keeps_sizes_ = true;  // Whether sizes that were traced to be equal still are.
};

}  // namespace

std::vector<const Node*> EndsOf(const GraphState& graph) {
  std::vector<const Node*> ends = graph.nodes(), read;
  for (const Node* node : ends) InputsAndControls(*node, read);
  const absl::flat_hash_set<const Node*> inner(read.begin(), read.end());
  std::erase_if(ends, [&](const Node* node) { return inner.contains(node); });
  return ends;
}

Result<Graph> CopyUpTo(const GraphState& graph, std::vector<const Node*> ends) {
  return Replacer(graph).Copy(std::move(ends));
}

Result<Graph> ReplaceOutputs(const Graph& graph, const std::vector<Replacement>& replacements) {
  const GraphState& state = *GraphAccess::State(graph);
  Replacer replacer(state);
  for (const Replacement& replacement : replacements) {
    Status status = Check(state, replacement);
    if (status.ok())
      status = replacer.Add(GraphAccess::ValueOf(replacement.from),
                            GraphAccess::ValueOf(replacement.to));
    WEIR_RETURN_IF_ERROR(status.WithContext("ReplaceOutputs"));
  }
  Result<Graph> copy = replacer.Copy(EndsOf(state));
  return copy.ok() ? copy : copy.status().WithContext("ReplaceOutputs");
}

}  // namespace weir
