#include "weir/graph/outline.h"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/order.h"

namespace weir {
namespace {

// Whether the node is there for what it does, and not only for what it gives. A random op is
// stateful, but nobody can tell whether one ran whose numbers are not used.
bool IsEffect(const Node& node) {
  if (const Control* control = ControlOf(node)) {
    return std::ranges::any_of(control->functions,
                               [](const FunctionPtr& called) { return !called->effects.empty(); });
  }
  const OpTraits& traits = node.op->traits;
  return traits.writes != 0 || (traits.stateful && node.outputs.empty()) || IsTrainingStep(node);
}

// The nodes of a sketch, from number `first` on, that must run for all its effects to happen. One
// that only an IfTraining leads to, as batch norm's updates, happens only if that chooses it.
std::vector<const Node*> EffectsOf(const Sketch& sketch, GraphState& graph, int first) {
  struct Facts {
    bool has_effect = false;  // Whether it is one, or needs one.
    bool read = false;
    bool certain = false;  // Whether it is a result, or is needed in both phases.
  };
  std::vector<Facts> facts(graph.size() - first);
  const auto is_own = [&](const Node& node) {
    return node.body == sketch.body && node.id >= first;
  };
  const auto for_each_need = [&](const Node& node, const auto& visit) {
    std::vector<const Node*> needed;
    InputsAndControls(node, needed);
    for (const Node* other : needed) {
      if (is_own(*other)) visit(facts[other->id - first]);
    }
  };
  std::vector<const Node*> own;
  for (int id = first; id < first + std::ssize(facts); ++id) {
    if (!is_own(graph.node(id))) continue;
    const Node& node = *own.emplace_back(&graph.node(id));
    bool& has_effect = facts[id - first].has_effect = IsEffect(node);
    for_each_need(node, [&](Facts& need) {
      need.read = true;
      has_effect |= need.has_effect;
    });
  }

  for (const Value& result : sketch.results) {
    if (is_own(*result.node)) facts[result.node->id - first].certain = true;
  }
  std::vector<const Node*> effects;
  for (const Node* node : std::views::reverse(own)) {
    const auto [has_effect, read, certain] = facts[node->id - first];
    if (!has_effect || (read && !certain)) continue;
    if (IsEffect(*node) || node->op == &kIfTrainingOp) effects.push_back(node);
    if (node->op != &kIfTrainingOp) for_each_need(*node, [](Facts& need) { need.certain = true; });
  }
  std::ranges::reverse(effects);
  return effects;
}

// The sketch's own nodes that its effects and its results need, but for its parameters.
std::vector<const Node*> NodesOf(const Sketch& sketch) {
  std::vector<const Node*> roots = sketch.effects;
  for (const Value& result : sketch.results) roots.push_back(result.node);
  std::vector<const Node*> nodes =
      PostOrder(roots, [&](const Node& node, std::vector<const Node*>& needed) {
        if (node.body == sketch.body) InputsAndControls(node, needed);
      }).nodes;
  std::erase_if(nodes, [&](const Node* node) {
    return node->body != sketch.body || std::ranges::count(sketch.parameters, Value{node}) != 0;
  });
  return nodes;
}

FunctionPtr Copy(const Sketch& sketch, std::span<const Node* const> nodes,
                 std::span<const Value> captures, bool returns_captures) {
  auto function = std::make_shared<Function>(sketch.name);
  GraphState& graph = *GraphAccess::State(function->graph);
  absl::flat_hash_map<Value, Value> parameters;
  for (const std::span<const Value> list : {std::span(sketch.parameters), captures}) {
    for (const Value& value : list) parameters[value] = AddParameter(*function, value.operand());
  }

  absl::flat_hash_map<const Node*, const Node*> copies;
  const auto copy_of = [&](Value value) {
    const auto parameter = parameters.find(value);
    return parameter != parameters.end() ? parameter->second
                                         : Value{copies.at(value.node), value.index};
  };
  for (const Node* node : nodes) {
    Node copy = *node;
    copy.body = 0;
    copy.name = graph.UniqueName(copy.name);
    for (Value& input : copy.inputs) input = copy_of(input);
    std::erase_if(copy.controls, [&](const Node* control) { return !copies.contains(control); });
    for (const Node*& control : copy.controls) control = copies.at(control);
    copies[node] = &graph.Add(std::move(copy));
  }
  for (const Value& result : sketch.results) function->results.push_back(copy_of(result));
  for (const Node* effect : sketch.effects) function->effects.push_back(copies.at(effect));
  for (size_t i = 0; returns_captures && i < captures.size(); ++i) {
    function->results.push_back(copy_of(captures[i]));
  }
  return function;
}

}  // namespace

BodyScope::BodyScope(const Graph& graph, std::string name) : Scope(graph) {
  static constinit std::atomic<int> bodies;
  sketch_ = {std::move(name), ++bodies};
  graph_->scopes.back().body = sketch_.body;
  graph_->scopes.back().first_of_body = graph_->size();
  graph_->scopes.back().controls.clear();  // The node that owns the function has them.
}

Output BodyScope::AddParameter(DType dtype, const Shape& shape) {
  const Graph graph = GraphAccess::GraphOf(graph_->node(0));
  Output parameter =
      AddNode(kPlaceholderOp, {}, {{"dtype", dtype}, {"shape", shape}}, {.graph = &graph});
  sketch_.parameters.push_back(GraphAccess::ValueOf(parameter));
  return parameter;
}

Result<Sketch> BodyScope::Finish(std::span<const Output> results) && {
  for (const Output& result : results) {
    WEIR_RETURN_IF_ERROR(result.status());
    Value& value = sketch_.results.emplace_back(GraphAccess::ValueOf(result));
    if (value.node->graph != graph_.get()) {
      return InvalidArgument("the result '", result.name(), "' is in another graph");
    }
    if (!value.node->inferred || !value.node->outputs.empty()) continue;
    const Graph graph = GraphAccess::GraphOf(*value.node);
    const ControlScope after(graph, {result});
    const Output done = Const(graph, true);
    WEIR_RETURN_IF_ERROR(done.status());
    value = GraphAccess::ValueOf(done);
  }
  sketch_.effects = EffectsOf(sketch_, *graph_, graph_->scopes.back().first_of_body);
  return std::move(sketch_);
}

Outlined Outline(std::span<const Sketch> sketches, bool is_loop) {
  Outlined outlined;
  std::vector<std::vector<const Node*>> nodes;
  absl::flat_hash_set<Value> captured;
  for (const Sketch& sketch : sketches) {
    const auto read = [&](Value value) {
      if (value.node->body != sketch.body && captured.insert(value).second) {
        outlined.captures.push_back(value);
      }
    };
    for (const Node* node : nodes.emplace_back(NodesOf(sketch))) {
      std::ranges::for_each(node->inputs, read);
      for (const Node* control : node->controls) {
        if (control->body != sketch.body) outlined.controls.push_back(control);
      }
    }
    std::ranges::for_each(sketch.results, read);
  }
  for (size_t i = 0; i < sketches.size(); ++i) {
    const bool returns_captures = is_loop && i + 1 == sketches.size();
    outlined.functions.push_back(Copy(sketches[i], nodes[i], outlined.captures, returns_captures));
  }
  return outlined;
}

}  // namespace weir
