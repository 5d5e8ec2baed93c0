#include "weir/session/control/liveness.h"

#include <algorithm>

#include "weir/graph/control_ops.h"
#include "weir/graph/dataflow_ops.h"
#include "weir/graph/hints.h"
#include "weir/graph/order.h"

namespace weir {
namespace {

// A caller who feeds the result of a model's preprocessing leaves its input out. The checks and the
// lookups that read that input then cannot run, though control edges ask for them.
absl::flat_hash_set<const Node*> FindBypassed(const Request& request, const Fed& fed) {
  std::vector<const Node*> roots;
  for (const Value& feed : request.feeds) {
    if (!feed.node->inputs.empty()) roots.push_back(feed.node);
  }
  absl::flat_hash_set<const Node*> bypassed;
  for (const Node* node : PostOrder(roots).nodes) {
    if (node->op == &kPlaceholderOp && !fed.Has({node})) bypassed.insert(node);
  }
  if (bypassed.empty()) return bypassed;
  const auto is_lacking = [&](Value input) {
    return !fed.Has(input) && bypassed.contains(input.node);
  };
  for (const Node* node : PostOrder(roots[0]->graph->nodes()).nodes) {
    if (std::ranges::any_of(node->inputs, is_lacking)) bypassed.insert(node);
  }
  // A run that would skip a change of state must fail instead.
  absl::erase_if(bypassed, [](const Node* node) {
    if (!node->inferred) return false;
    return !ChangedInputs(*node).empty() || (node->op->traits.stateful && node->outputs.empty() &&
                                             !node->Is("Assert") && ControlOf(*node) == nullptr);
  });
  return bypassed;
}

}  // namespace

Value Tapped(const Control& control, const Tap::Step& step) {
  if (step.function < 0 || step.function >= std::ssize(control.functions)) return {};
  return GraphAccess::ValueOf(control.functions[step.function]->graph.Find(step.value));
}

std::unique_ptr<Liveness> Liveness::Of(const Request& request) {
  std::unique_ptr<Liveness> liveness = InPhase(request, Phase::kInference);
  return liveness->Trains() ? InPhase(request, Phase::kTraining) : std::move(liveness);
}

bool Liveness::Trains() const {
  const auto function_trains = [](const auto& function) { return function && function->Trains(); };
  return std::ranges::any_of(nodes_, [&](const Node* node) {
    const Call* call = CallOf(*node);
    return call ? std::ranges::any_of(call->functions, function_trains) : IsTrainingStep(*node);
  });
}

std::unique_ptr<Liveness> Liveness::InPhase(const Request& request, Phase phase) {
  std::unique_ptr<Liveness> liveness(new Liveness(phase));
  liveness->fed_ = Fed(request);
  liveness->bypassed_ = FindBypassed(request, liveness->fed_);
  const bool keeps_sizes = std::ranges::all_of(request.feeds, [](Value feed) {
    const Node& node = *feed.node;
    if (kIndices.contains(feed.dtype())) return node.op == &kPlaceholderOp;  // It may be a shape.
    return node.inputs.empty() || node.op == &kPlaceholderWithDefaultOp || !node.inferred ||
           feed.shape().known();
  });
  if (keeps_sizes) liveness->shortcuts_.push_back(kShortcutHint);
  const auto is_source = [](Value feed) {
    return feed.node->inputs.empty() || feed.node->op == &kPlaceholderWithDefaultOp;
  };
  if (std::ranges::all_of(request.feeds, is_source)) liveness->shortcuts_.push_back(kFusedHint);
  if (request.freezes) liveness->shortcuts_.push_back(kMergedHint);
  Agenda agenda;
  for (const Node* target : request.targets) liveness->AddRoot(target, Need::kWhole, agenda);
  for (const Value& fetch : request.fetches) liveness->AddRoot(fetch.node, fetch.index, agenda);
  while (!agenda.empty()) {
    const Need need = agenda.back();
    agenda.pop_back();
    need.liveness->Meet(*need.node, need.output, agenda);
  }
  return liveness;
}

std::optional<Value> Liveness::ChoiceOf(const Node& node) const {
  if (node.inputs.size() != 2) return std::nullopt;
  if (node.op == &kIfTrainingOp) return InputInPhase(node, phase_);
  if (node.op != &kIdentityNOp) return std::nullopt;
  for (const std::string_view hint : {kShortcutHint, kFusedHint, kMergedHint}) {
    if (node.attrs.contains(hint)) return node.inputs[std::ranges::count(shortcuts_, hint)];
  }
  return std::nullopt;
}

const Liveness::Call* Liveness::CallOf(const Node& node) const {
  const auto found = calls_.find(&node);
  return found == calls_.end() ? nullptr : &found->second;
}

template <typename Visit>
void Liveness::ForEachNeed(const Node& node, const Visit& visit) const {
  const auto need = [&](const Node* other, int output) {
    if (!IsFed(other, output)) visit(other, output);
  };
  for (const Node* control : node.controls) {
    if (!bypassed_.contains(control)) need(control, Need::kWhole);
  }
  const Call* call = CallOf(node);
  const int first_argument = call ? node.params.as<Control>().first_argument() : 0;
  const std::optional<Value> choice = ChoiceOf(node);
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Value input = node.inputs[i];
    if (choice && input != *choice) continue;
    if (call && i >= first_argument && !call->arguments.contains(i - first_argument)) continue;
    need(input.node, node.op == &kTapOp ? Need::kRun : input.index);
  }
}

void Liveness::Needs(const Node& node, std::vector<const Node*>& needed) const {
  ForEachNeed(node, [&](const Node* other, int) { needed.push_back(other); });
}

void Liveness::FindUnsupported(std::vector<const Node*>& unsupported) const {
  for (const Node* node : nodes_) {
    if (node->op == nullptr) unsupported.push_back(node);
    const Call* call = CallOf(*node);
    for (size_t i = 0; call != nullptr && i < call->functions.size(); ++i) {
      if (call->functions[i] != nullptr) call->functions[i]->FindUnsupported(unsupported);
    }
  }
}

bool Liveness::IsFed(const Node* node, int output) const {
  if (output == Need::kRun) return false;
  return output == Need::kWhole ? fed_.Replaces(*node) : fed_.Has({node, output});
}

void Liveness::AddRoot(const Node* node, int output, Agenda& agenda) {
  if (IsFed(node, output)) return;
  roots_.push_back(node);
  agenda.push_back({this, node, output});
}

void Liveness::Meet(const Node& node, int output, Agenda& agenda) {
  const Control* control = ControlOf(node);
  if (met_.insert(&node).second) {
    nodes_.push_back(&node);
    if (control != nullptr) OpenCall(node, *control, agenda);
    ForEachNeed(node,
                [&](const Node* other, int index) { agenda.push_back({this, other, index}); });
    if (const auto parameter = parameters_.find(&node); parameter != parameters_.end()) {
      outer_->NeedArgument(*owner_, parameter->second, agenda);
    }
    if (node.op == &kTapOp && node.fault.ok() && node.inputs.size() == 1) {
      NeedTap(*node.inputs[0].node, node.params.as<Tap>().path, agenda);
    }
  }
  for (int i = 0; control != nullptr && i < control->num_outputs(); ++i) {
    if (output == i || output == Need::kWhole) NeedOutput(node, i, agenda);
  }
}

void Liveness::OpenCall(const Node& node, const Control& control, Agenda& agenda) {
  Call& call = calls_[&node];
  const int count = static_cast<int>(control.functions.size());
  const ConstantPtr selector = control.is_loop() ? nullptr : ConstantBehind(node.inputs[0]);
  if (selector != nullptr && selector->held() != nullptr) {
    const Result<int> chosen = ChooseBranch(control.kind, count, *selector->held());
    if (chosen.ok()) call.chosen = *chosen;
  }
  call.functions.resize(count);
  for (int i = 0; i < count; ++i) {
    if (call.chosen.value_or(i) != i) continue;
    const Function& function = *control.functions[i];
    call.functions[i].reset(new Liveness(phase_));
    Liveness& inner = *call.functions[i];
    inner.shortcuts_ = shortcuts_;
    inner.outer_ = this;
    inner.owner_ = &node;
    for (int position = 0; const Value& parameter : function.parameters) {
      inner.parameters_[parameter.node] = position++;
    }
    for (const Node* effect : function.effects) inner.AddRoot(effect, Need::kWhole, agenda);
  }
  if (control.is_loop()) {
    const Value verdict = control.condition().results[0];
    call.functions[0]->AddRoot(verdict.node, verdict.index, agenda);
  }
}

void Liveness::NeedOutput(const Node& node, int output, Agenda& agenda) {
  const auto& control = node.params.as<Control>();
  Call& call = calls_.at(&node);
  if (!call.outputs.insert(output).second) return;
  for (size_t i = control.is_loop() ? 1 : 0; i < call.functions.size(); ++i) {
    const std::vector<Value>& results = control.functions[i]->results;
    if (call.functions[i] == nullptr || output >= std::ssize(results)) continue;
    call.functions[i]->AddRoot(results[output].node, results[output].index, agenda);
  }
  if (control.is_loop() && output < std::ssize(node.inputs)) NeedArgument(node, output, agenda);
}

void Liveness::NeedArgument(const Node& node, int argument, Agenda& agenda) {
  const auto& control = node.params.as<Control>();
  if (!calls_.at(&node).arguments.insert(argument).second) return;
  const auto [producer, index] = node.inputs[control.first_argument() + argument];
  if (!IsFed(producer, index)) agenda.push_back({this, producer, index});
  if (control.is_loop()) NeedOutput(node, argument, agenda);
}

// A path that leads nowhere is left for the working graph to report.
void Liveness::NeedTap(const Node& node, const Tap::Path& path, Agenda& agenda) {
  const Control* control = ControlOf(node);
  if (control == nullptr) return;
  Meet(node, Need::kRun, agenda);
  Call& call = calls_.at(&node);
  const Value value = Tapped(*control, path[0]);
  if (!call.taps.insert(path).second || value.node == nullptr) return;
  Liveness* inner = call.functions[path[0].function].get();
  if (inner == nullptr) return;
  inner->AddRoot(value.node, path.size() == 1 ? value.index : Need::kRun, agenda);
  if (path.size() > 1) inner->NeedTap(*value.node, {path.begin() + 1, path.end()}, agenda);
}

ConstantPtr Liveness::ConstantBehind(Value value) const {
  // A longer chain is a cycle.
  for (int steps = value.node->graph->size(); steps > 0 && !fed_.Has(value); --steps) {
    const Node& node = *value.node;
    if (node.op == &kConstOp) return value.constant();
    if (const auto parameter = parameters_.find(&node); parameter != parameters_.end()) {
      const auto& control = owner_->params.as<Control>();
      if (control.is_loop() && !PassesThrough(control.body(), parameter->second)) break;
      return outer_->ConstantBehind(owner_->inputs[control.first_argument() + parameter->second]);
    }
    if (const std::optional<Value> choice = ChoiceOf(node)) {
      value = *choice;
      continue;
    }
    const bool forwards = node.op == &kIdentityOp || node.op == &kIdentityNOp ||
                          node.op == &kPlaceholderWithDefaultOp || node.op == &kPredicateOp;
    if (!forwards || value.index >= std::ssize(node.inputs)) break;
    value = node.inputs[value.index];
  }
  return nullptr;
}

}  // namespace weir
