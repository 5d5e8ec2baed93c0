#include "weir/session/run/initialize.h"

#include <mutex>

#include "weir/core/errors.h"
#include "weir/graph/variable.h"
#include "weir/session/run/execution.h"

namespace weir {
namespace {

// An initial value may read other variables. Only a damaged file makes that go on for ever.
constexpr int kDeepestChain = 100;

Status InitializeReads(const Program& program, int depth);

Status Initialize(const std::shared_ptr<Runtime>& runtime, const Node& variable, int depth) {
  const VariableInfo info = InfoOf(variable);
  if (info.initial_value.empty() || runtime->store().Get(info.name).ok()) return {};
  if (depth == kDeepestChain) {
    return variable.Blame(InvalidArgument("its initial value needs itself, or a chain of over ",
                                          kDeepestChain, " variables"));
  }
  const Output initial_value = runtime->graph().Find(info.initial_value);
  WEIR_RETURN_IF_ERROR(variable.Blame(initial_value.status()));
  const Result<std::shared_ptr<const Program>> program =
      CompileProgram(runtime, {.fetches = {GraphAccess::ValueOf(initial_value)}});
  if (!program.ok()) return variable.Blame(program.status().WithContext("its initial value"));
  for (const Program::Variable& other : (*program)->variables) {
    if (other.after == kNone) continue;
    return variable.Blame(InvalidArgument("its initial value would change '", other.source->name,
                                          "'. Was it built in a ControlScope?"));
  }
  WEIR_RETURN_IF_ERROR(InitializeReads(**program, depth + 1));

  Tensor value;
  WEIR_RETURN_IF_ERROR(Execution(std::make_shared<Binder>(*program)).Run({}, {&value, 1}));
  StoreState& store = StoreState::Of(runtime->store());
  const std::scoped_lock lock(store.mutex);
  Tensor& cell = store.Locked<VariableCell>(info.name).value;
  if (!cell.ok()) cell = std::move(value);  // Another thread may have come first.
  return {};
}

Status InitializeReads(const Program& program, int depth) {
  for (const Program::Variable& variable : program.variables) {
    if (variable.before == kNone && variable.has_value == kNone) continue;
    WEIR_RETURN_IF_ERROR(Initialize(program.runtime, *variable.source, depth));
  }
  return {};
}

}  // namespace

Status InitializeVariablesOf(const Program& program) { return InitializeReads(program, 0); }

Status InitializeAllVariables(const std::shared_ptr<Runtime>& runtime) {
  return Within(runtime->budget(), [&] {
    for (const Output& variable : Variables(runtime->graph())) {
      WEIR_RETURN_IF_ERROR(Initialize(runtime, *GraphAccess::ValueOf(variable).node, 0));
    }
    return Status();
  });
}

}  // namespace weir
