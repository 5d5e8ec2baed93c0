#include "weir/ops/autodiff/backprop.h"

#include <algorithm>
#include <ranges>

#include "weir/core/errors.h"
#include "weir/graph/backward.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/hints.h"
#include "weir/graph/names.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"
#include "weir/ops/autodiff/custom_gradient.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"

namespace weir {
namespace {

// New nodes are named after `forward`, and go on its device if it asked for one.
class ScopeOf : public NameScope {
 public:
  ScopeOf(const Node& forward, bool named)
      : NameScope(GraphAccess::GraphOf(forward),
                  named ? absl::StrCat(kGradientScope, LegalName(forward.name)) : "") {
    if (!forward.device.empty()) graph_->scopes.back().device = forward.device;
  }
};

std::vector<Value> ValuesOf(std::span<const Output> outputs) {
  std::vector<Value> values(outputs.size());
  std::ranges::transform(outputs, values.begin(), GraphAccess::ValueOf);
  return values;
}

bool Failed(const Output& gradient) { return !gradient.ok() && !GraphAccess::IsUnset(gradient); }

// One gradient for each input of the node.
std::vector<Output> ApplyRule(const Backward& op) {
  const Node& node = op.node();
  const GradientRule rule = RuleOf(node);
  if (rule == nullptr) {
    const std::string_view reason = node.op->no_gradient;
    const Status error =
        InvalidArgument("it has no gradient", reason.empty() ? "" : ", as ", reason);
    return std::vector(node.inputs.size(), Output(node.Blame(error)));
  }
  std::vector<Output> gradients = rule(op);
  gradients.resize(node.inputs.size());
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (!op.wanted(i) || GraphAccess::IsUnset(gradients[i])) continue;
    gradients[i] = AsGradientOf(node.inputs[i], gradients[i]);
    if (gradients[i].ok()) continue;
    gradients[i] = Output(gradients[i].status().WithContext("The gradient of " + node.Describe()));
  }
  return gradients;
}

// The variable that `value` stands for, or null. An update stands for the one that it changes.
const Node* VariableBehind(Value value) {
  while (value.node->inferred && value.index < value.node->op->traits.writes) {
    value = value.node->inputs[value.index];
  }
  return IsVariable(*value.node) && !IsHandle(*value.node) ? value.node : nullptr;
}

// The value that `reader` finds in `variable`. It depends on the same nodes, so it sees the same
// writes.
Output AsReadBy(const Node& reader, Value variable) {
  const NameScope scope(GraphAccess::GraphOf(reader), "");
  reader.graph->scopes.back().body = reader.body;
  std::vector<const Node*>& controls = reader.graph->scopes.back().controls;
  controls = reader.controls;
  for (const Value& input : reader.inputs) controls.push_back(input.node);
  return Identity(variable.output());
}

}  // namespace

Backprop::Backprop(std::span<const Output> ys, std::span<const Output> xs, Sizes& sizes,
                   const Options& options)
    : sizes_(sizes),
      options_(options),
      ys_(ValuesOf(ys)),
      xs_(ValuesOf(xs)),
      varying_(xs_.begin(), xs_.end()) {
  std::vector<const Node*> roots(ys_.size());
  std::ranges::transform(ys_, roots.begin(), &Value::node);
  const Order order = PostOrder(roots, [&](const Node& node, std::vector<const Node*>& needed) {
    if (options_.within_rule && node.id <= xs_.back().node->id) return;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (Follows(node, i)) needed.push_back(node.inputs[i].node);
    }
  });
  for (const Node* node : order.nodes) {
    const auto varies = [&](int i) {
      return Follows(*node, i) && varying_.contains(node->inputs[i]);
    };
    if (std::ranges::none_of(std::views::iota(0, static_cast<int>(node->inputs.size())), varies))
      continue;
    between_.push_back(node);
    for (int i = 0; i < std::ssize(node->outputs); ++i) varying_.insert({node, i});
  }
}

bool Backprop::DependsOnPhase() const {
  return std::ranges::count(between_, &kIfTrainingOp, &Node::op) != 0;
}

std::vector<Output> Backprop::Run(std::span<const Output> dys) && {
  if (!options_.within_rule) FindWrites(dys);
  for (size_t i = 0; i < ys_.size(); ++i) Receive(ys_[i], dys[i]);
  Recomputation recomputation(options_.recompute, between_, written_);
  for (const Node* node : std::views::reverse(between_)) PassBack(*node, recomputation);
  std::vector<Output> dxs(xs_.size());
  std::ranges::transform(xs_, dxs.begin(), [&](Value x) { return Total(x); });
  return dxs;
}

Output Backprop::ZerosLike(const Output& x) const { return OrZeros({}, x); }

std::vector<Output> Backprop::Differentiate(std::span<const Output> ys, std::span<const Output> dys,
                                            std::span<const Output> xs) const {
  return InBothPhases(ys, dys, xs, sizes_, {.within_rule = true});
}

bool Backprop::Follows(const Node& node, int input) const {
  if (node.op == &kTapOp) return true;  // Whichever output it reads, it depends on the whole call.
  if (!kDifferentiable.contains(node.inputs[input].dtype())) return false;
  if (const std::optional<int> way = WayThrough(node)) return input == *way;
  if (node.op != &kIfTrainingOp || !options_.phase) return true;
  // Both sides may be one value, which must be followed only once.
  const auto chosen = std::ranges::find(node.inputs, InputInPhase(node, *options_.phase));
  return chosen - node.inputs.begin() == input;
}

std::optional<int> Backprop::WayThrough(const Node& node) const {
  if (node.op != &kIdentityNOp || node.inputs.size() != 2) return std::nullopt;
  if (node.attrs.contains(kMergedHint)) return 0;
  if (!node.attrs.contains(kFusedHint)) return std::nullopt;
  return std::ranges::all_of(xs_, [](Value x) { return x.node->inputs.empty(); }) ? 1 : 0;
}

void Backprop::FindWrites(std::span<const Output> dys) {
  std::vector<const Node*> roots = ys_[0].node->graph->scopes.back().controls;
  for (const Value& y : ys_) roots.push_back(y.node);
  for (const Output& dy : dys) {
    if (dy.ok()) roots.push_back(GraphAccess::ValueOf(dy).node);
  }
  for (const Node* node : PostOrder(roots).nodes) {
    for (const Value& input : ChangedInputs(*node)) {
      if (const Node* variable = VariableBehind(input)) written_.insert(variable);
    }
  }
}

// A rule's nodes depend on other nodes than the forward one does, so they could see other writes.
// They are made to read each written variable as it did. If they are in a branch or a loop that it
// is outside of, that may write to any variable.
std::vector<Output> Backprop::ApplyRuleAsRead(const Backward& op) const {
  const Node& forward = op.node();
  GraphState& graph = *forward.graph;
  const bool outside = forward.body != graph.scopes.back().body;
  absl::flat_hash_map<Value, Output> reads;
  for (const Value& input : forward.inputs) {
    const Node* variable = VariableBehind(input);
    if (variable != nullptr && (outside || written_.contains(variable))) {
      reads[input] = AsReadBy(forward, input);
    }
  }
  const int first = graph.size();
  std::vector<Output> gradients = ApplyRule(op);
  for (int id = first; id < graph.size(); ++id) {
    Node& added = graph.node(id);
    for (Value& input : added.inputs | std::views::drop(added.op->traits.writes)) {
      const auto read = reads.find(input);
      if (read != reads.end() && read->second.ok()) input = GraphAccess::ValueOf(read->second);
    }
  }
  return gradients;
}

void Backprop::Receive(Value value, Output gradient) {
  if (!GraphAccess::IsUnset(gradient)) terms_[value].push_back(std::move(gradient));
}

// All the value's readers have passed their gradients back.
Output Backprop::Total(Value value) {
  const auto found = terms_.find(value);
  if (found == terms_.end()) return {};
  std::vector<Output>& terms = found->second;
  if (terms.size() > 1) {
    const ScopeOf scope(*value.node, !options_.within_rule);
    terms = {AddN(terms)};
  }
  return terms[0];
}

void Backprop::PassBack(const Node& node, Recomputation& recomputation) {
  std::vector<Output> dys(node.outputs.size());
  for (int i = 0; i < std::ssize(dys); ++i) dys[i] = Total({&node, i});
  if (std::ranges::all_of(dys, GraphAccess::IsUnset)) return;
  if (const std::optional<int> way = WayThrough(node)) {
    for (const Output& dy : dys) Receive(node.inputs[*way], dy);
    return;
  }

  std::vector<bool> wanted(node.inputs.size());
  for (int i = 0; i < std::ssize(wanted); ++i) {
    wanted[i] = Follows(node, i) && varying_.contains(node.inputs[i]);
  }
  const auto arrived = std::ranges::find_if(dys, &Output::ok);
  const Node& forward = arrived == dys.end() ? node : recomputation.StandInFor(node, *arrived);
  const ScopeOf scope(node, !options_.within_rule);
  const Backward op(forward, dys, wanted, *this);
  const auto error = std::ranges::find_if(dys, Failed);
  const std::vector<Output> dxs =
      error == dys.end() ? ApplyRuleAsRead(op) : std::vector(node.inputs.size(), *error);
  for (size_t i = 0; i < dxs.size(); ++i) {
    if (wanted[i]) Receive(node.inputs[i], dxs[i]);
  }
}

std::vector<Output> InBothPhases(std::span<const Output> ys, std::span<const Output> dys,
                                 std::span<const Output> xs, Sizes& sizes,
                                 Backprop::Options options) {
  if (Backprop either(ys, xs, sizes, options); !either.DependsOnPhase()) {
    return std::move(either).Run(dys);
  }
  options.phase = Phase::kTraining;
  std::vector<Output> dxs = Backprop(ys, xs, sizes, options).Run(dys);
  options.phase = Phase::kInference;
  const std::vector<Output> in_inference = Backprop(ys, xs, sizes, options).Run(dys);
  const NameScope scope(GraphAccess::GraphOf(*GraphAccess::ValueOf(ys[0]).node),
                        options.within_rule ? "" : "gradients");
  for (size_t i = 0; i < xs.size(); ++i) {
    if (GraphAccess::IsUnset(dxs[i]) && GraphAccess::IsUnset(in_inference[i])) continue;
    dxs[i] = IfTraining(OrZeros(dxs[i], xs[i]), OrZeros(in_inference[i], xs[i]));
  }
  return dxs;
}

}  // namespace weir
