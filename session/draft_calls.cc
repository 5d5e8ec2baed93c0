// How If, Case and While are drafted.

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/session/drafter.h"

namespace weir {
namespace {

// What stands for a branch that can only fail.
FunctionPtr FailedBranch(const Function& source, size_t num_parameters, Status fault) {
  auto function = std::make_shared<Function>(source.name);
  function->parameters.resize(num_parameters);
  function->fault = std::move(fault);
  return function;
}

}  // namespace

// The drafted node's outputs are those that are demanded, the variables that it writes, and then
// the taps. A loop has its variables among its state.
Status Drafter::VisitCall(const Node& source, const Demand::Call& call) {
  const auto& control = source.params.as<Control>();
  for (const int position : call.arguments) {
    WEIR_RETURN_IF_ERROR(ResultFor(source.inputs[control.first_argument() + position]).status());
  }
  WEIR_ASSIGN_OR_RETURN(const DraftedCall drafted,
                        control.is_loop() ? DraftLoop(source, call) : DraftBranches(source, call));

  absl::flat_hash_set<int> written;
  for (const int argument : drafted.written) written.insert(*drafted.arguments[argument].variable);
  std::vector<Value> arguments;
  arguments.reserve(drafted.arguments.size());
  for (const auto& [position, type, variable] : drafted.arguments) {
    arguments.push_back(variable && written.contains(*variable)
                            ? histories_[*variable].back()
                            : CopyOf(source.inputs[control.first_argument() + position], source));
  }
  WEIR_ASSIGN_OR_RETURN(
      const std::vector<Value> results,
      call.chosen ? Splice(*drafted.functions[0], arguments) : AddCall(source, drafted, arguments));

  std::map<int, Value>& outputs = outputs_[&source];
  auto next = results.begin();
  for (const int output : call.outputs) outputs[output] = *next++;
  for (const int argument : drafted.written) {
    AddVersion(source, *drafted.arguments[argument].variable,
               control.is_loop() ? results[argument] : *next++);
  }
  for (const Tap::Path& path : call.taps) taps_[{&source, path}] = *next++;
  for (int i = 0; control.is_loop() && i < std::ssize(arguments); ++i) {
    const auto& [position, type, variable] = drafted.arguments[i];
    if (variable) referents_.emplace(Value{&source, position}, *variable);
    if (PassesThrough(*drafted.functions[1], i)) outputs[position] = arguments[i];
  }
  return {};
}

Status Drafter::VisitTap(const Node& source) {
  const auto tap = source.inputs.size() == 1
                       ? taps_.find({source.inputs[0].node, source.params.as<Tap>().path})
                       : taps_.end();
  if (tap == taps_.end()) return InvalidArgument("it must read an If, a Case or a While");
  outputs_[&source][0] = tap->second;
  return {};
}

std::vector<Drafter::Argument> Drafter::ArgumentsOf(const Node& source,
                                                    const Demand::Call& call) const {
  const auto& control = source.params.as<Control>();
  std::vector<Argument> arguments;
  for (const int position : call.arguments) {
    const Value input = source.inputs[control.first_argument() + position];
    // A variable that is only where a loop's state starts is read once, like any other value.
    const bool stays = !control.is_loop() || PassesThrough(control.body(), position);
    const std::optional<int> variable = stays ? Referent(input) : std::nullopt;
    const Value value = variable ? histories_[*variable].front() : CopyOf(input, source);
    arguments.push_back({position, {value.dtype(), value.shape()}, variable});
  }
  return arguments;
}

Drafter::Callee Drafter::Enter(const Function& function, const Demand& demand,
                               std::span<const Argument> arguments) const {
  WEIR_RETURN_IF_ERROR(function.fault);
  auto callee = std::make_unique<Drafter>(demand);
  callee->in_function_ = true;
  absl::flat_hash_map<int, int> variables;  // From the caller's numbers to the callee's.
  for (const auto& [position, type, variable] : arguments) {
    const Value parameter = function.parameters[position];
    const Node& source = variable ? *draft_.variables[*variable].source : *parameter.node;
    const Value feed = callee->draft_.feeds.emplace_back(&callee->AddPlaceholder(source, type));
    callee->copies_.emplace(parameter.node, feed.node);
    if (!variable) continue;
    const auto [entry, added] = variables.emplace(*variable, variables.size());
    if (added) {
      callee->draft_.variables.push_back({&source, feed});
      callee->histories_.push_back({feed});
      callee->parameter_variables_.emplace(feed, entry->second);
    }
    callee->referents_.emplace(parameter, entry->second);
  }
  WEIR_RETURN_IF_ERROR(callee->VisitAll());
  for (const Node* effect : function.effects) callee->Keep(effect);
  return callee;
}

Result<Drafter::DraftedCall> Drafter::DraftBranches(const Node& source, const Demand::Call& call) {
  const auto& control = source.params.as<Control>();
  DraftedCall drafted{ArgumentsOf(source, call)};
  std::map<int, Callee> callees;
  for (int i = 0; i < std::ssize(control.functions); ++i) {
    if (call.functions[i] == nullptr) continue;
    Callee callee = Enter(*control.functions[i], *call.functions[i], drafted.arguments);
    const bool certain = call.chosen || callee.status().code() == StatusCode::kUnimplemented;
    if (certain) WEIR_RETURN_IF_ERROR(callee.status());
    callees.emplace(i, std::move(callee));
  }
  for (int argument = 0; argument < std::ssize(drafted.arguments); ++argument) {
    const auto writes = [&](const auto& entry) {
      return entry.second.ok() && (*entry.second)->Writes(argument);
    };
    if (std::ranges::any_of(callees, writes)) drafted.written.push_back(argument);
  }

  for (const auto& [i, entered] : callees) {
    const Function& function = *control.functions[i];
    if (!entered.ok()) {
      drafted.functions.push_back(
          FailedBranch(function, drafted.arguments.size(), entered.status()));
      continue;
    }
    Drafter& callee = **entered;
    std::vector<Value> results;
    for (const int output : call.outputs) {
      WEIR_ASSIGN_OR_RETURN(results.emplace_back(), callee.ResultFor(function.results[output]));
    }
    for (const int argument : drafted.written) results.push_back(callee.LatestOf(argument));
    for (const Tap::Path& path : call.taps) {
      WEIR_ASSIGN_OR_RETURN(results.emplace_back(), callee.ResultFor(source, i, path));
    }
    drafted.stateful |= callee.draft_.last_effect != nullptr;
    drafted.functions.push_back(callee.Close(function, std::move(results)));
  }
  return drafted;
}

Result<Drafter::DraftedCall> Drafter::DraftLoop(const Node& source, const Demand::Call& call) {
  const auto& loop = source.params.as<Control>();
  DraftedCall drafted{ArgumentsOf(source, call)};
  std::vector<Argument>& arguments = drafted.arguments;

  // The body is drafted again for as long as it makes the shapes of the state less certain.
  std::unique_ptr<Drafter> body;
  std::vector<Value> results;
  for (bool widened = true; widened;) {
    WEIR_ASSIGN_OR_RETURN(body, Enter(loop.body(), *call.functions[1], arguments));
    results.clear();
    for (const int output : call.outputs) {
      const int i = static_cast<int>(results.size());
      WEIR_ASSIGN_OR_RETURN(results.emplace_back(),
                            i < std::ssize(arguments) && arguments[i].variable
                                ? body->LatestOf(i)
                                : body->ResultFor(loop.body().results[output]));
    }
    widened = false;
    for (size_t i = 0; i < arguments.size(); ++i) {
      WEIR_ASSIGN_OR_RETURN(const bool changed,
                            Widen(arguments[i].type, results[i].operand(), arguments[i].position));
      widened |= changed;
    }
  }
  for (const Tap::Path& path : call.taps) {
    WEIR_ASSIGN_OR_RETURN(results.emplace_back(), body->ResultFor(source, 1, path));
  }

  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Drafter> condition,
                        Enter(loop.condition(), *call.functions[0], arguments));
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (condition->Writes(i)) {
      return Unimplemented("a condition that changes a variable is not implemented");
    }
    if (body->Writes(i)) drafted.written.push_back(i);
  }
  WEIR_ASSIGN_OR_RETURN(const Value verdict, condition->ResultFor(loop.condition().results[0]));
  drafted.stateful =
      condition->draft_.last_effect != nullptr || body->draft_.last_effect != nullptr;
  drafted.functions = {condition->Close(loop.condition(), {verdict}),
                       body->Close(loop.body(), std::move(results))};
  return drafted;
}

Result<std::vector<Value>> Drafter::AddCall(const Node& source, const DraftedCall& drafted,
                                            std::vector<Value> inputs) {
  Control control{source.params.as<Control>().kind, drafted.functions};
  if (control.is_loop()) {
    control.recorded = control.num_outputs() - static_cast<int>(inputs.size());
  } else {
    inputs.insert(inputs.begin(), CopyOf(source.inputs[0], source));
  }
  Node& copy = Add(source, ControlOpFor(control.kind, drafted.stateful));
  copy.inputs = std::move(inputs);
  SetControl(copy, std::move(control));
  Chain(copy);
  WEIR_RETURN_IF_ERROR(InferOutputs(copy));
  std::vector<Value> outputs(copy.outputs.size());
  for (int i = 0; i < std::ssize(outputs); ++i) outputs[i] = {&copy, i};
  return outputs;
}

// The branch that a constant chooses joins its caller, where its nodes can be fused with the
// others.
Result<std::vector<Value>> Drafter::Splice(const Function& branch,
                                           std::span<const Value> arguments) {
  absl::flat_hash_map<Value, Value> copies;
  for (size_t i = 0; i < arguments.size(); ++i) copies[branch.parameters[i]] = arguments[i];
  WEIR_ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOf(branch));
  const absl::flat_hash_set<const Node*> effects(branch.effects.begin(), branch.effects.end());
  for (const Node* node : nodes) {
    if (node->op == &kPlaceholderOp) continue;
    Node& copy = GraphAccess::State(draft_.graph)->Add(*node);
    for (Value& input : copy.inputs) input = copies.at(input);
    Chain(copy);
    const bool kept = effects.contains(node);
    for (int i = 0; i < std::ssize(copy.outputs); ++i) {
      copies[{node, i}] = {&copy, i};
      if (kept) draft_.kept.push_back({&copy, i});
    }
  }
  std::vector<Value> results = branch.results;
  for (Value& result : results) result = copies.at(result);
  return results;
}

Result<Value> Drafter::ResultFor(Value value) const {
  const Value copy = CopyOf(value, *value.node);
  if (copy.index < std::ssize(copy.node->outputs)) return copy;
  return value.node->Blame(InvalidArgument("it has no output ", value.index));
}

Result<Value> Drafter::ResultFor(const Node& owner, int function, const Tap::Path& path) {
  if (path[0].function != function || path[0].value.empty()) {
    Node& nothing = Add(owner, kNoValueOp);
    WEIR_RETURN_IF_ERROR(InferOutputs(nothing));
    return Value{&nothing};
  }
  if (const Value value = Tapped(owner.params.as<Control>(), path[0]); value.node != nullptr) {
    if (path.size() == 1) return ResultFor(value);
    const auto inner = taps_.find({value.node, {path.begin() + 1, path.end()}});
    if (inner != taps_.end()) return inner->second;
  }
  return InvalidArgument("a gradient needs its '", path[0].value, "', which it does not have");
}

Value Drafter::LatestOf(int argument) const {
  const Value feed = draft_.feeds[argument];
  const auto variable = parameter_variables_.find(feed);
  return variable == parameter_variables_.end() ? feed : histories_[variable->second].back();
}

FunctionPtr Drafter::Close(const Function& source, std::vector<Value> results) {
  auto function =
      std::make_shared<Function>(source.name, draft_.graph, draft_.feeds, std::move(results));
  for (const Value& kept : draft_.kept) function->effects.push_back(kept.node);
  if (draft_.last_effect != nullptr) function->effects.push_back(draft_.last_effect);
  return function;
}

}  // namespace weir
