// The gradient of an If is an If, and that of a While is a While that runs backwards. Neither
// computes a forward value again: each that a rule reads is tapped from the forward node, so a
// random number is the same on the way back.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/order.h"
#include "weir/ops/control.h"
#include "weir/ops/control_rules.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/list.h"
#include "weir/ops/logic.h"

namespace weir {
namespace {

// While it lives, nodes are added as they would have been under `settings`.
class EarlierScope : public Scope {
 public:
  EarlierScope(const Graph& graph, const ScopeSettings& settings) : Scope(graph) {
    graph_->scopes.back() = settings;
  }
};

// Whether a function changes a variable. Its tap has the value from before, so a rule cannot be
// given what a node finds in it afterwards.
Result<bool> IsChanged(std::span<const Node* const> nodes, Value parameter) {
  absl::flat_hash_set<const Node*> changed;  // The nodes that come after a write.
  for (const Node* node : nodes) {
    std::vector<const Node*> needed;
    InputsAndControls(*node, needed);
    const bool after =
        std::ranges::any_of(needed, [&](auto* other) { return changed.contains(other); });
    const bool reads = std::ranges::count(node->inputs, parameter) != 0;
    const bool writes = reads && ChangedInputs(*node).contains(parameter);
    if (after || writes) changed.insert(node);
    const bool only_reads = node->op == &kIdentityOp || node->Is("ReadVariableOp");
    if (after && !writes && !only_reads && reads) {
      return node->Blame(InvalidArgument(
          "it reads a variable that its branch or loop has just changed. Read it with Identity."));
    }
  }
  return !changed.empty();
}

// A copy of one forward function, inside the backward one, for the rules to work on. In the end
// each value that they read from it is replaced by a tap, and nothing needs the copy.
class Mirror {
 public:
  // It is made outside the backward function.
  Mirror(const Backward& op, int function)
      : op_(op),
        forward_(op.node()),
        control_(op.params<Control>()),
        function_(function),
        graph_(GraphAccess::GraphOf(forward_)),
        outside_(forward_.graph->scopes.back()) {
    // The gradient may be built in a branch that the forward node is outside of, but a tap must be
    // beside that node.
    if (std::exchange(outside_.body, forward_.body) != forward_.body) outside_.controls.clear();
  }

  // The number of a loop's iterations.
  Output Count() const { return TensorListLength(AddTap({{function_, ""}}, {kVariant})); }

  // From the gradients of the results to those of the `wanted` arguments, with Output() for zero.
  // For a loop they are those of one iteration.
  std::vector<Output> Differentiate(std::span<const Output> dys, const std::vector<int>& wanted,
                                    const Output& iteration = {}) {
    const Function& function = *control_.functions[function_];
    const Status status = Copy(function);
    if (!status.ok()) return std::vector(wanted.size(), Output(status));
    // The forward function has had its effects, and their copies must not run.
    forward_.graph->scopes.back().first_of_body = forward_.graph->size();
    std::vector<Output> ys, seeds, xs;
    for (size_t i = 0; i < dys.size(); ++i) {
      if (GraphAccess::IsUnset(dys[i])) continue;
      ys.push_back(CopyOf(function.results[i]));
      seeds.push_back(AsGradientOf(GraphAccess::ValueOf(ys.back()), dys[i]));
    }
    xs.reserve(wanted.size());
    for (const int position : wanted) xs.push_back(CopyOf(function.parameters[position]));
    std::vector<Output> dxs = op_.Differentiate(ys, seeds, xs);
    for (size_t i = 0; i < dxs.size(); ++i) dxs[i] = Identity(OrZeros(dxs[i], xs[i]));
    ReplaceByTaps(dxs, iteration);
    return dxs;
  }

 private:
  Output CopyOf(Value value) const { return Value{copies_.at(value.node), value.index}.output(); }

  Status Add(const Node& node, const Output& copy, bool tapped) {
    WEIR_RETURN_IF_ERROR(copy.status());
    const Node* added = copies_[&node] = GraphAccess::ValueOf(copy).node;
    if (tapped) originals_[added] = &node;
    return {};
  }

  Status Copy(const Function& function) {
    WEIR_ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOf(function));
    for (int i = 0; const Value& parameter : function.parameters) {
      WEIR_ASSIGN_OR_RETURN(const bool written, IsChanged(nodes, parameter));
      const bool carried = control_.is_loop() && !PassesThrough(function, i);
      const bool changes = written || carried;
      // A loop's outputs have the shapes that its state has in every iteration.
      const Output like =
          carried ? Value{&forward_, i}.output() : forward_.input(control_.first_argument() + i);
      WEIR_RETURN_IF_ERROR(Add(*parameter.node, changes ? StandIn(like) : Identity(like), changes));
      ++i;
    }
    for (const Node* node : nodes) {
      if (copies_.contains(node)) continue;
      std::vector<Input> inputs;
      inputs.reserve(node->inputs.size());
      for (const Value& input : node->inputs) inputs.emplace_back(CopyOf(input));
      const Output copy =
          AddNode(*node->op, inputs, node->attrs, {.graph = &graph_, .params = node->params});
      WEIR_RETURN_IF_ERROR(Add(*node, copy, node->op != &kConstOp));
    }
    return {};
  }

  Output StandIn(const Output& like) const {
    return AddNode(kPlaceholderOp, {}, {{"dtype", like.dtype()}, {"shape", like.shape()}},
                   {.graph = &graph_});
  }

  Output AddTap(Tap::Path path, const Operand& result) const {
    const EarlierScope outside(graph_, outside_);
    return AddNode(kTapOp, {Value{&forward_}.output()}, TapAttrs({std::move(path), result}));
  }

  // The path to a forward value. The gradient of a nested call has taps of its own, which go
  // deeper.
  Tap::Path PathTo(Value value) const {
    const bool nested = value.node->op == &kTapOp && !originals_.contains(value.node);
    const auto original = originals_.find(nested ? value.node->inputs[0].node : value.node);
    if (original == originals_.end()) return {};
    Tap::Path path = nested ? value.node->params.as<Tap>().path : Tap::Path();
    path.insert(path.begin(), {function_, Value{original->second, value.index}.name()});
    return path;
  }

  Output Read(Value value, Tap::Path path, const Output& iteration) const {
    if (!control_.is_loop()) return AddTap(std::move(path), value.operand());
    return TensorListGetItem(AddTap(std::move(path), {kVariant}), iteration,
                             {value.dtype(), value.shape()});
  }

  void ReplaceByTaps(std::span<const Output> gradients, const Output& iteration) const {
    GraphState& graph = *forward_.graph;
    const int body = graph.scopes.back().body;
    std::vector<const Node*> roots;
    for (const Output& gradient : gradients) {
      if (!gradient.ok()) return;
      roots.push_back(GraphAccess::ValueOf(gradient).node);
    }
    const Order order = PostOrder(roots, [&](const Node& node, std::vector<const Node*>& needed) {
      for (const Value& input : node.inputs) {
        if (input.node->body == body && PathTo(input).empty()) needed.push_back(input.node);
      }
    });
    absl::flat_hash_map<Value, Value> reads;
    for (const Node* node : order.nodes) {
      for (Value& input : graph.node(node->id).inputs) {
        Tap::Path path = PathTo(input);
        if (path.empty()) continue;
        const auto [read, added] = reads.try_emplace(input);
        if (added) read->second = GraphAccess::ValueOf(Read(input, std::move(path), iteration));
        if (read->second.node != nullptr) input = read->second;
      }
    }
  }

  const Backward& op_;
  const Node& forward_;
  const Control& control_;
  const int function_;
  const Graph graph_;
  ScopeSettings outside_;
  absl::flat_hash_map<const Node*, const Node*> copies_;
  absl::flat_hash_map<const Node*, const Node*> originals_;  // By copy, if it is to be tapped.
};

// sources[i][j] says whether result i of a function depends differentiably on parameter j.
std::vector<std::vector<bool>> SourcesOf(const Function& function, const Backward& op) {
  std::vector<std::vector<bool>> sources;
  for (const Value& result : function.results) {
    const std::vector<const Node*> nodes = PostOrder({&result.node, 1}).nodes;
    std::vector<bool>& row = sources.emplace_back();
    for (int j = 0; const Value& parameter : function.parameters) {
      row.push_back(kDifferentiable.contains(op.x(j++).dtype()) &&
                    std::ranges::count(nodes, parameter.node) != 0);
    }
  }
  return sources;
}

// The positions in a loop's state that lie between a wanted input and an output with a gradient.
std::vector<int> ActiveState(const Backward& op, const Function& body) {
  const int count = op.num_inputs();
  const std::vector<std::vector<bool>> sources = SourcesOf(body, op);
  std::vector<bool> varies(count), matters(count);
  for (int i = 0; i < count; ++i) {
    varies[i] = op.wanted(i);
    matters[i] = op.reached(i);
  }
  for (bool changed = true; std::exchange(changed, false);) {
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j < count && kDifferentiable.contains(op.x(i).dtype()); ++j) {
        if (!sources[i][j]) continue;
        changed |= (varies[j] && !varies[i]) || (matters[i] && !matters[j]);
        varies[i] = varies[i] || varies[j];
        matters[j] = matters[j] || matters[i];
      }
    }
  }
  std::vector<int> active;
  for (int i = 0; i < count; ++i) {
    if (varies[i] && matters[i]) active.push_back(i);
  }
  return active;
}

}  // namespace

std::vector<Output> BranchGradient(const Backward& op) {
  const auto& control = op.params<Control>();
  std::vector<int> wanted;
  for (int i = 1; i < op.num_inputs(); ++i) {
    if (op.wanted(i)) wanted.push_back(i - 1);
  }
  if (wanted.empty()) return {};
  std::vector<Output> dys(op.num_outputs());
  for (int i = 0; i < op.num_outputs(); ++i) dys[i] = op.reached(i) ? op.dy(i) : Output();

  std::vector<Branch> branches;
  branches.reserve(control.functions.size());
  for (int i = 0; i < std::ssize(control.functions); ++i) {
    branches.emplace_back(
        [&, mirror = Mirror(op, i)]() mutable { return mirror.Differentiate(dys, wanted); });
  }
  const std::vector<Output> results = control.kind == Control::Kind::kIf
                                          ? If(op.x(0), branches[0], branches[1])
                                          : Case(op.x(0), branches);
  std::vector<Output> gradients(op.num_inputs());
  for (size_t i = 0; i < wanted.size(); ++i) gradients[wanted[i] + 1] = results[i];
  return gradients;
}

// The backward state is the number of iterations left, and then a gradient for each active value.
// For one that the forward loop only hands on, such as a weight, that is a sum over the iterations.
std::vector<Output> LoopGradient(const Backward& op) {
  const Function& body = op.params<Control>().body();
  const std::vector<int> active = ActiveState(op, body);
  if (active.empty()) return {};
  Mirror mirror(op, 1);
  std::vector<Output> initial = {mirror.Count()};
  WhileOptions options{{Shape()}};
  for (const int i : active) {
    initial.push_back(op.reached(i) || !PassesThrough(body, i) ? op.dy(i) : OrZeros({}, op.x(i)));
    options.shapes.push_back(op.y(i).shape());
  }

  const auto step_back = [&](const std::vector<Output>& state) {
    const Output iteration = state[0] - 1;
    std::vector<Output> dys(op.num_inputs());
    for (size_t i = 0; i < active.size(); ++i) {
      if (!PassesThrough(body, active[i])) dys[active[i]] = state[i + 1];
    }
    std::vector<Output> next = mirror.Differentiate(dys, active, iteration);
    for (size_t i = 0; i < active.size(); ++i) {
      if (PassesThrough(body, active[i])) next[i] = AddN({state[i + 1], next[i]});
    }
    next.insert(next.begin(), iteration);
    return next;
  };
  const std::vector<Output> last = While(
      initial, [](const std::vector<Output>& state) { return Greater(state[0], 0); }, step_back,
      options);
  std::vector<Output> gradients(op.num_inputs());
  for (size_t i = 0; i < active.size(); ++i) gradients[active[i]] = last[i + 1];
  return gradients;
}

}  // namespace weir
