#include "weir/session/plan_state.h"

#include "weir/session/run/initialize.h"

namespace weir {
namespace {

// A variable that outdates a plan more often than this is being trained, and is not worth folding.
constexpr int kFreeRecompilations = 3;

Result<std::shared_ptr<Binder>> MakeBinder(std::shared_ptr<Runtime> runtime,
                                           const Request& request) {
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<const Program> program,
                        CompileProgram(std::move(runtime), request));
  WEIR_RETURN_IF_ERROR(InitializeVariablesOf(*program));
  return std::make_shared<Binder>(std::move(program));
}

}  // namespace

Result<std::shared_ptr<Plan::State>> Plan::State::Compile(std::shared_ptr<Runtime> runtime,
                                                          Request request) {
  auto state = std::make_shared<State>();
  state->budget = &runtime->budget();
  WEIR_ASSIGN_OR_RETURN(state->binder, MakeBinder(std::move(runtime), request));
  state->num_fetches = state->binder->program().fetches.size();
  state->request = std::move(request);
  state->budget->AddReclaimable(state);
  return state;
}

std::unique_ptr<Execution> Plan::State::Take() {
  const std::scoped_lock lock(mutex);
  if (idle.empty()) return std::make_unique<Execution>(binder);
  std::unique_ptr<Execution> execution = std::move(idle.back());
  idle.pop_back();
  return execution;
}

void Plan::State::GiveBack(std::unique_ptr<Execution> execution) {
  const std::scoped_lock lock(mutex);
  if (&execution->program() == &binder->program()) idle.push_back(std::move(execution));
}

void Plan::State::Reclaim() {
  std::vector<std::unique_ptr<Execution>> dropped;
  const std::scoped_lock lock(mutex);
  dropped.swap(idle);
}

Status Plan::State::Recompile(const Execution& outdated) {
  const std::scoped_lock one_at_a_time(compiling);
  const Program& program = outdated.program();
  if (&program != &binder->program()) return {};  // Another thread has done it.
  if (++recompilations > kFreeRecompilations) {
    const std::scoped_lock lock(StoreState::Of(program.runtime->store()).mutex);
    for (const FoldedVariable& variable : program.folded) {
      if (variable.outdated()) request.changing.push_back(variable.cell);
    }
  }
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<Binder> fresh, MakeBinder(program.runtime, request));
  const std::scoped_lock lock(mutex);
  binder = std::move(fresh);
  idle.clear();
  return {};
}

}  // namespace weir
