// Compiles the functions of an If, a Case or a While, each to a program of its own. That comes
// after the caller is simplified, so constant arguments, such as weights, are constants there too.

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/session/compile/program.h"
#include "weir/session/compile/simplify.h"

namespace weir {
namespace {

// `function` is a working graph's own, and nothing reads it after this.
Result<Program::Callee> Compile(const std::shared_ptr<Runtime>& runtime, const Function& function,
                                std::span<const Operand> arguments, int first_argument,
                                std::vector<Value> results) {
  WEIR_RETURN_IF_ERROR(function.fault);
  WorkingGraph working{.graph = function.graph, .fetches = std::move(results)};
  for (const Node* effect : function.effects) {
    if (effect->op->traits.stateful) working.last_effect = effect;
    for (int i = 0; i < std::ssize(effect->outputs); ++i) working.kept.push_back({effect, i});
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Node& parameter = *function.parameters[i].node;
    parameter.graph->node(parameter.id).outputs = {arguments[i]};
    if (!arguments[i].constant) continue;
    WEIR_RETURN_IF_ERROR(ReplaceByConstant(Value{&parameter}, arguments[i].constant));
  }
  WEIR_RETURN_IF_ERROR(Simplify(working, *runtime));

  Program::Callee callee;
  const std::vector<const Node*> order = working.Order();
  const absl::flat_hash_set<const Node*> needed(order.begin(), order.end());
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (arguments[i].constant || !needed.contains(function.parameters[i].node)) continue;
    working.feeds.push_back(function.parameters[i]);
    callee.arguments.push_back(first_argument + i);
  }
  WEIR_ASSIGN_OR_RETURN(Program program, WriteProgram(runtime, working));
  callee.program = std::make_shared<Program>(std::move(program));
  return callee;
}

}  // namespace

Status CompileCallees(const std::shared_ptr<Runtime>& runtime, const Node& call,
                      Program::HostStep& host_step) {
  const auto& control = call.params.as<Control>();
  host_step.kind = control.kind;
  const int first = control.first_argument();
  std::vector<Operand> arguments(call.inputs.size() - first);
  std::ranges::transform(std::span(call.inputs).subspan(first), arguments.begin(), &Value::operand);

  std::vector<Value> carried;
  if (control.is_loop()) {
    WEIR_ASSIGN_OR_RETURN(arguments, StateOf(control, std::move(arguments)));
    for (int i = 0; i < control.num_outputs(); ++i) {
      const bool in_state = i < std::ssize(arguments);
      if (in_state && PassesThrough(control.body(), i)) continue;
      if (in_state) host_step.carried.push_back(i);
      carried.push_back(control.body().results[i]);
    }
  }
  for (size_t i = 0; i < control.functions.size(); ++i) {
    const Function& function = *control.functions[i];
    const bool is_body = control.is_loop() && i == 1;
    Result<Program::Callee> callee =
        Compile(runtime, function, arguments, first, is_body ? carried : function.results);
    // Folding may find a bad value, which matters only if the function is ever called.
    if (callee.status().code() == StatusCode::kUnimplemented ||
        (IsTemporary(callee.status()) && function.fault.ok())) {
      return callee.status();
    }
    host_step.callees.push_back(callee.ok() ? std::move(*callee)
                                            : Program::Callee{.fault = callee.status()});
  }
  return {};
}

}  // namespace weir
