#include "weir/session/plan.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/session/inspect/plan_view.h"
#include "weir/session/plan_state.h"
#include "weir/session/run/profiler.h"

namespace weir {
namespace {

std::vector<Shape> FetchShapes(const Program& program, const Binding* binding,
                               const std::vector<Shape>& feed_shapes) {
  std::vector<Shape> shapes;
  for (const int value : program.fetches) {
    const Program::ValueInfo& info = program.values[value];
    Shape& shape = shapes.emplace_back(value < std::ssize(feed_shapes) ? feed_shapes[value]
                                                                       : info.known.shape);
    if (binding == nullptr) continue;
    const auto bound = std::ranges::find(binding->exports, info.port, &Binding::Export::port);
    if (bound != binding->exports.end()) shape = bound->shape;
  }
  return shapes;
}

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

struct [[gnu::visibility("hidden")]] Runner::State {
  std::shared_ptr<Plan::State> plan;
  std::unique_ptr<Execution> execution;
  std::vector<Shape> input_shapes;
  std::vector<Shape> output_shapes;
};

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

Result<Runner> Plan::Bind(const std::vector<Shape>& shapes) const {
  return Within(*state_->budget, [&]() -> Result<Runner> {
    std::unique_ptr<Execution> execution = state_->Take();
    WEIR_ASSIGN_OR_RETURN(
        const Binding* binding,
        state_->WhileOutdated(execution, [&](Execution& e) { return e.Prepare(shapes); }));
    execution->TouchArena();
    std::vector<Shape> fetch_shapes = FetchShapes(execution->program(), binding, shapes);
    return Runner(std::make_unique<Runner::State>(state_, std::move(execution), shapes,
                                                  std::move(fetch_shapes)));
  });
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

Runner::Runner(std::unique_ptr<State> state) : state_(std::move(state)) {}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

const std::vector<Shape>& Runner::output_shapes() const { return state_->output_shapes; }

Status Runner::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  const std::vector<Shape>& bound = state_->input_shapes;
  for (size_t i = 0; i < std::min(inputs.size(), bound.size()); ++i) {
    if (!inputs[i].ok() || inputs[i].shape() == bound[i]) continue;
    return InvalidArgument("the runner is bound to ", bound[i], " for '",
                           state_->execution->program().feed_names[i], "', not to ",
                           inputs[i].shape());
  }
  return Within(*state_->plan->budget, [&] {
    return state_->plan->WhileOutdated(state_->execution,
                                       [&](Execution& e) { return e.Run(inputs, outputs); });
  });
}

}  // namespace weir
