#include "weir/tests/plans.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "weir/built_in.h"
#include "weir/ops/cpu/simd/instructions.h"
#include "weir/ops/geometry/group.h"
#include "weir/ops/rewrites/layout/rules.h"
#include "weir/ops/tune/tuner.h"

namespace weir {
namespace {

void ForEachStep(const PlanView& plan, const std::function<void(const StepView&)>& visit) {
  for (const StepView& step : plan.steps) {
    visit(step);
    for (const PlanView& function : step.functions) ForEachStep(function, visit);
  }
}

bool Fits(const StepView& step, const StepPattern& pattern) {
  bool has_op = pattern.op.Matches(step.ops);
  for (const auto op : absl::StrSplit(step.ops, '+')) has_op |= pattern.op.Matches(std::string(op));
  const std::string kernel = step.kernel.substr(0, step.kernel.find(' '));
  return step.kind == pattern.kind && has_op &&
         (pattern.kernel.Matches(kernel) || pattern.kernel.Matches(step.kernel)) &&
         step.device == pattern.device.value_or(step.device) &&
         step.branch == pattern.branch.value_or(step.branch);
}

testing::Matcher<const PlanView&> Counts(const StepPattern& pattern,
                                         const testing::Matcher<int>& count) {
  std::ostringstream wanted;
  pattern.op.DescribeTo(&(wanted << "number of steps whose op "));
  pattern.kernel.DescribeTo(&(wanted << " and whose kernel "));
  if (pattern.device) wanted << " on the " << NameOf(*pattern.device);
  if (pattern.branch) wanted << " in branch " << *pattern.branch;
  return testing::ResultOf(
      wanted.str(), [pattern](const PlanView& plan) { return CountSteps(plan, pattern); }, count);
}

}  // namespace

PlanView ViewOf(const Plan& plan, const std::vector<Shape>& shapes) {
  Result<PlanView> view = PlanAccess::View(plan, shapes);
  if (!view.ok()) throw std::runtime_error(std::string(view.status().message()));
  return *std::move(view);
}

void PrintTo(const PlanView& plan, std::ostream* out) { *out << '\n' << Describe(plan); }

std::vector<std::string> OpsIn(const PlanView& plan) {
  std::vector<std::string> ops;
  ForEachStep(plan, [&](const StepView& step) {
    if (step.kind == StepView::Kind::kWork) ops.push_back(step.ops);
  });
  return ops;
}

int CountSteps(const PlanView& plan, const StepPattern& pattern) {
  int count = 0;
  ForEachStep(plan, [&](const StepView& step) { count += Fits(step, pattern); });
  return count;
}

testing::Matcher<const PlanView&> HasStep(const StepPattern& pattern) {
  return Counts(pattern, testing::Gt(0));
}

testing::Matcher<const PlanView&> HasNoStep(const StepPattern& pattern) {
  return Counts(pattern, 0);
}

testing::Matcher<const PlanView&> HasSteps(int count, const StepPattern& pattern) {
  return Counts(pattern, count);
}

Session ReferenceSession(const Graph& graph) {
  static constexpr Rewrite kRequired[] = {MoveChannelsLast};
  Backend backend = BuiltInBackend({.tuning = Tuning::kOff});
  backend.rewrites = kRequired;
  backend.specialisations = {};
  backend.fusions = backend.gpu_fusions = {};
  backend.make_cpu = [make = backend.make_cpu](std::shared_ptr<ThreadPool> pool) {
    return tune::Amended(make(std::move(pool)),
                         [](const Problem&, Candidates& all) { std::ranges::reverse(all); });
  };
  return MakeSession(graph, {.threads = 1}, backend);
}

Session DecomposingSession(const Graph& graph) {
  class Plain final : public Device {
   public:
    explicit Plain(std::shared_ptr<Device> cpu) : cpu_(std::move(cpu)) {}
    const std::shared_ptr<Memory>& memory() const override { return cpu_->memory(); }
    Result<std::unique_ptr<Queue>> NewQueue() override { return nullptr; }
    bool Supports(const Problem& problem) const override {
      const OpDef* op = BuiltInOps().Find(problem.op());
      return (op == nullptr || op->decompose == nullptr) && cpu_->Supports(problem);
    }
    Candidates CandidatesFor(const Problem& problem) override {
      return Supports(Alone(problem, problem.operations.back())) ? cpu_->CandidatesFor(problem)
                                                                 : Candidates();
    }

   private:
    const std::shared_ptr<Device> cpu_;
  };
  Backend backend = BuiltInBackend();
  backend.make_cpu = [make = backend.make_cpu](std::shared_ptr<ThreadPool> pool) {
    return std::make_shared<Plain>(make(std::move(pool)));
  };
  return MakeSession(graph, {.device = kCpu}, backend);
}

void ForEachInstructionSet(const std::function<void(const std::string& name)>& run,
                           bool with_vnni) {
  const absl::Cleanup restore = [] { std::ignore = cpu::UseInstructions(""); };
  const std::vector<std::string_view> names = cpu::InstructionSets();
  if (names.empty()) throw std::runtime_error("this machine has none of the instruction sets");
  for (const std::string_view name : names) {
    if (name.ends_with("vnni") && !with_vnni) continue;
    std::ignore = cpu::UseInstructions(name);
    run(std::string(name));
  }
}

}  // namespace weir
