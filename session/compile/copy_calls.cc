// How If, Case and While are copied.

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/session/compile/graph_copier.h"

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

// The copied node's outputs are those that are live, the variables that it writes, and then
// the taps. A loop has its variables among its state.
Status GraphCopier::VisitCall(const Node& source, const Liveness::Call& call) {
  const auto& control = source.params.as<Control>();
  for (const int position : call.arguments) {
    WEIR_RETURN_IF_ERROR(ResultFor(source.inputs[control.first_argument() + position]).status());
  }
  WEIR_ASSIGN_OR_RETURN(const CopiedCall copied,
                        control.is_loop() ? CopyLoop(source, call) : CopyBranches(source, call));

  absl::flat_hash_set<int> written;
  for (const int argument : copied.written) written.insert(*copied.arguments[argument].variable);
  std::vector<Value> arguments;
  arguments.reserve(copied.arguments.size());
  for (const auto& [position, type, variable] : copied.arguments) {
    arguments.push_back(variable && written.contains(*variable)
                            ? histories_[*variable].back()
                            : CopyOf(source.inputs[control.first_argument() + position], source));
  }
  WEIR_ASSIGN_OR_RETURN(
      const std::vector<Value> results,
      call.chosen ? Splice(*copied.functions[0], arguments) : AddCall(source, copied, arguments));

  std::map<int, Value>& outputs = outputs_[&source];
  auto next = results.begin();
  for (const int output : call.outputs) outputs[output] = *next++;
  for (const int argument : copied.written) {
    AddVersion(source, *copied.arguments[argument].variable,
               control.is_loop() ? results[argument] : *next++);
  }
  for (const Tap::Path& path : call.taps) taps_[{&source, path}] = *next++;
  for (int i = 0; control.is_loop() && i < std::ssize(arguments); ++i) {
    const auto& [position, type, variable] = copied.arguments[i];
    if (variable) referents_.emplace(Value{&source, position}, *variable);
    if (PassesThrough(*copied.functions[1], i)) outputs[position] = arguments[i];
  }
  return {};
}

Status GraphCopier::VisitTap(const Node& source) {
  const auto tap = source.inputs.size() == 1
                       ? taps_.find({source.inputs[0].node, source.params.as<Tap>().path})
                       : taps_.end();
  if (tap == taps_.end()) return InvalidArgument("it must read an If, a Case or a While");
  outputs_[&source][0] = tap->second;
  return {};
}

std::vector<GraphCopier::Argument> GraphCopier::ArgumentsOf(const Node& source,
                                                            const Liveness::Call& call) const {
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

GraphCopier::Callee GraphCopier::Enter(const Function& function, const Liveness& liveness,
                                       std::span<const Argument> arguments) const {
  WEIR_RETURN_IF_ERROR(function.fault);
  auto callee = std::make_unique<GraphCopier>(liveness);
  callee->in_function_ = true;
  absl::flat_hash_map<int, int> variables;  // From the caller's numbers to the callee's.
  for (const auto& [position, type, variable] : arguments) {
    const Value parameter = function.parameters[position];
    const Node& source = variable ? *working_.variables[*variable].source : *parameter.node;
    const Value feed = callee->working_.feeds.emplace_back(&callee->AddPlaceholder(source, type));
    callee->copies_.emplace(parameter.node, feed.node);
    if (!variable) continue;
    const auto [entry, added] = variables.emplace(*variable, variables.size());
    if (added) {
      callee->working_.variables.push_back({&source, feed});
      callee->histories_.push_back({feed});
      callee->parameter_variables_.emplace(feed, entry->second);
    }
    callee->referents_.emplace(parameter, entry->second);
  }
  WEIR_RETURN_IF_ERROR(callee->VisitAll());
  for (const Node* effect : function.effects) callee->Keep(effect);
  return callee;
}

Result<GraphCopier::CopiedCall> GraphCopier::CopyBranches(const Node& source,
                                                          const Liveness::Call& call) {
  const auto& control = source.params.as<Control>();
  CopiedCall copied{ArgumentsOf(source, call)};
  std::map<int, Callee> callees;
  for (int i = 0; i < std::ssize(control.functions); ++i) {
    if (call.functions[i] == nullptr) continue;
    Callee callee = Enter(*control.functions[i], *call.functions[i], copied.arguments);
    const bool certain = call.chosen || callee.status().code() == StatusCode::kUnimplemented;
    if (certain) WEIR_RETURN_IF_ERROR(callee.status());
    callees.emplace(i, std::move(callee));
  }
  for (int argument = 0; argument < std::ssize(copied.arguments); ++argument) {
    const auto writes = [&](const auto& entry) {
      return entry.second.ok() && (*entry.second)->Writes(argument);
    };
    if (std::ranges::any_of(callees, writes)) copied.written.push_back(argument);
  }

  for (const auto& [i, entered] : callees) {
    const Function& function = *control.functions[i];
    if (!entered.ok()) {
      copied.functions.push_back(FailedBranch(function, copied.arguments.size(), entered.status()));
      continue;
    }
    GraphCopier& callee = **entered;
    std::vector<Value> results;
    for (const int output : call.outputs) {
      WEIR_ASSIGN_OR_RETURN(results.emplace_back(), callee.ResultFor(function.results[output]));
    }
    for (const int argument : copied.written) results.push_back(callee.LatestOf(argument));
    for (const Tap::Path& path : call.taps) {
      WEIR_ASSIGN_OR_RETURN(results.emplace_back(), callee.ResultFor(source, i, path));
    }
    copied.stateful |= callee.working_.last_effect != nullptr;
    copied.functions.push_back(callee.Close(function, std::move(results)));
  }
  return copied;
}

Result<GraphCopier::CopiedCall> GraphCopier::CopyLoop(const Node& source,
                                                      const Liveness::Call& call) {
  const auto& loop = source.params.as<Control>();
  CopiedCall copied{ArgumentsOf(source, call)};
  std::vector<Argument>& arguments = copied.arguments;

  // The body is copied again for as long as it makes the shapes of the state less certain.
  std::unique_ptr<GraphCopier> body;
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

  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<GraphCopier> condition,
                        Enter(loop.condition(), *call.functions[0], arguments));
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (condition->Writes(i)) {
      return Unimplemented("a condition that changes a variable is not implemented");
    }
    if (body->Writes(i)) copied.written.push_back(i);
  }
  WEIR_ASSIGN_OR_RETURN(const Value verdict, condition->ResultFor(loop.condition().results[0]));
  copied.stateful =
      condition->working_.last_effect != nullptr || body->working_.last_effect != nullptr;
  copied.functions = {condition->Close(loop.condition(), {verdict}),
                      body->Close(loop.body(), std::move(results))};
  return copied;
}

Result<std::vector<Value>> GraphCopier::AddCall(const Node& source, const CopiedCall& copied,
                                                std::vector<Value> inputs) {
  Control control{source.params.as<Control>().kind, copied.functions};
  if (control.is_loop()) {
    control.recorded = control.num_outputs() - static_cast<int>(inputs.size());
  } else {
    inputs.insert(inputs.begin(), CopyOf(source.inputs[0], source));
  }
  Node& copy = Add(source, ControlOpFor(control.kind, copied.stateful));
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
Result<std::vector<Value>> GraphCopier::Splice(const Function& branch,
                                               std::span<const Value> arguments) {
  absl::flat_hash_map<Value, Value> copies;
  for (size_t i = 0; i < arguments.size(); ++i) copies[branch.parameters[i]] = arguments[i];
  WEIR_ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOf(branch));
  const absl::flat_hash_set<const Node*> effects(branch.effects.begin(), branch.effects.end());
  for (const Node* node : nodes) {
    if (node->op == &kPlaceholderOp) continue;
    Node& copy = GraphAccess::State(working_.graph)->Add(*node);
    for (Value& input : copy.inputs) input = copies.at(input);
    Chain(copy);
    const bool kept = effects.contains(node);
    for (int i = 0; i < std::ssize(copy.outputs); ++i) {
      copies[{node, i}] = {&copy, i};
      if (kept) working_.kept.push_back({&copy, i});
    }
  }
  std::vector<Value> results = branch.results;
  for (Value& result : results) result = copies.at(result);
  return results;
}

Result<Value> GraphCopier::ResultFor(Value value) const {
  const Value copy = CopyOf(value, *value.node);
  if (copy.index < std::ssize(copy.node->outputs)) return copy;
  return value.node->Blame(InvalidArgument("it has no output ", value.index));
}

Result<Value> GraphCopier::ResultFor(const Node& owner, int function, const Tap::Path& path) {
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

Value GraphCopier::LatestOf(int argument) const {
  const Value feed = working_.feeds[argument];
  const auto variable = parameter_variables_.find(feed);
  return variable == parameter_variables_.end() ? feed : histories_[variable->second].back();
}

FunctionPtr GraphCopier::Close(const Function& source, std::vector<Value> results) {
  auto function =
      std::make_shared<Function>(source.name, working_.graph, working_.feeds, std::move(results));
  for (const Value& kept : working_.kept) function->effects.push_back(kept.node);
  if (working_.last_effect != nullptr) function->effects.push_back(working_.last_effect);
  return function;
}

}  // namespace weir
