#include "weir/session/plan.h"

#include "weir/core/errors.h"
#include "weir/session/inspect/plan_view.h"
#include "weir/session/plan_state.h"
#include "weir/session/run/profiler.h"

namespace weir {
namespace {

Result<RunProfile> ProfileRuns(Execution& plain, std::span<const Tensor> inputs, int runs) {
  Profiler profiler;
  Execution timed(plain.binder(), &profiler);
  for (int run = 0; run <= runs; ++run) {
    std::vector<Tensor> outputs(plain.program().fetches.size());
    profiler.BeginRun();
    const Status status = timed.Run(inputs, outputs);
    // That fails in the same way, having done nothing, and so has the plan compiled again.
    if (timed.outdated()) return plain.Run(inputs, outputs);
    WEIR_RETURN_IF_ERROR(status);
    profiler.EndRun();
  }
  return std::move(profiler).Finish();
}

}  // namespace

Result<std::vector<Tensor>> Plan::Run(std::span<const Tensor> inputs) const {
  return state_->WithExecution([&](Execution& execution) -> Result<std::vector<Tensor>> {
    std::vector<Tensor> outputs(state_->num_fetches);
    WEIR_RETURN_IF_ERROR(execution.Run(inputs, outputs));
    return outputs;
  });
}

Status Plan::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const {
  return state_->WithExecution(
      [&](Execution& execution) { return execution.Run(inputs, outputs); });
}

Result<PlanView> PlanAccess::View(const Plan& plan, const std::vector<Shape>& shapes,
                                  const RunProfile& profile) {
  return plan.state_->WithExecution([&](Execution& execution) -> Result<PlanView> {
    WEIR_ASSIGN_OR_RETURN(const Binding* binding, execution.Prepare(shapes));
    return ViewProgram(execution.program(), binding, shapes, profile);
  });
}

Result<std::string> Plan::Describe(const std::vector<Shape>& shapes) const {
  WEIR_ASSIGN_OR_RETURN(const PlanView view, PlanAccess::View(*this, shapes));
  return UnlessOutOfMemory([&]() -> Result<std::string> { return weir::Describe(view); });
}

Result<RunProfile> Plan::Profile(std::span<const Tensor> inputs, int runs) const {
  if (runs < 1) return InvalidArgument("a profile needs at least 1 run, not ", runs);
  return state_->WithExecution([&](Execution& plain) { return ProfileRuns(plain, inputs, runs); });
}

}  // namespace weir
