#include "weir/session/inspect/plan_view.h"

#include <algorithm>
#include <map>
#include <utility>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/session/run/execution.h"
#include "weir/session/run/initialize.h"

namespace weir {
namespace {

using Kind = StepView::Kind;
using OpsAndNode = std::pair<std::string, std::string>;

class Viewer {
 public:
  Viewer(const Program& program, const Binding* binding, const RunProfile& profile)
      : program_(program), binding_(binding), writers_(program.values.size(), kNone) {
    for (const StepProfile& step : profile.steps) timed_.insert({{step.ops, step.node}, &step});
    if (binding == nullptr) return;
    for (const Binding::Step& step : binding->steps) {
      if (step.num_instructions != 0) bound_[step.first_instruction] = &step;
    }
  }

  std::vector<StepView> View(std::span<const Shape> shapes) && {
    for (int feed = 0; feed < std::ssize(shapes); ++feed) {
      const std::string type = absl::StrCat(program_.values[feed].known.dtype, shapes[feed]);
      Add({.kind = Kind::kFeed, .name = program_.feed_names[feed], .results = {type}}, {}, {feed});
    }
    for (const Program::Segment& segment : program_.segments) {
      for (const Program::HostStep& host_step : segment.host_steps) AddHostStep(host_step);
      for (int i = segment.begin; i < segment.end;) i += AddInstructions(i);
    }
    for (size_t i = 0; i < program_.fetch_names.size(); ++i) {
      Add({.kind = Kind::kFetch, .name = program_.fetch_names[i]}, {program_.fetches[i]}, {});
    }
    return std::move(steps_);
  }

 private:
  void AddHostStep(const Program::HostStep& host_step) {
    std::vector<int> inputs(host_step.inputs.size());
    std::ranges::transform(host_step.inputs, inputs.begin(), &Program::HostStep::Argument::value);
    Add({.kind = Kind::kWork,
         .name = host_step.source->name,
         .ops = std::string(host_step.op->name),
         .results = KnownTypes(host_step.outputs)},
        inputs, host_step.outputs);
  }

  // Adds the step that begins with instruction `first`, and returns how many it takes.
  int AddInstructions(int first) {
    const Program::Instruction& leader = program_.instructions[first];
    if (leader.at_bind) return 1;
    if (leader.op->traits.view) {
      for (size_t i = 0; i < leader.outputs.size(); ++i) {
        writers_[leader.outputs[i]] = writers_[leader.inputs[i]];
      }
      return 1;
    }
    const auto found = bound_.find(first);
    const Binding::Step* bound = found == bound_.end() ? nullptr : found->second;
    const auto members = Range(first, bound ? bound->num_instructions : FusedInRuns(first));
    std::vector<int> inputs;
    for (const Program::Instruction& member : members) {
      inputs.insert(inputs.end(), member.inputs.begin(), member.inputs.end());
    }
    Add({.kind = Kind::kWork,
         .name = members.back().source->name,
         .ops = OpsOf(members),
         .kernel = bound ? bound->prepared->name : "",
         .device = leader.device,
         .results = bound ? BoundTypes(*bound) : KnownTypes(members.back().outputs)},
        inputs, members.back().outputs);
    return static_cast<int>(members.size());
  }

  std::span<const Program::Instruction> Range(int first, int count) const {
    return std::span(program_.instructions).subspan(first, count);
  }

  // How much of a group one kernel took in the profile. Without one, all of it is assumed.
  int FusedInRuns(int first) const {
    const int whole = program_.instructions[first].group_end - first;
    for (int count = whole; count > 0; --count) {
      const auto members = Range(first, count);
      if (timed_.contains({OpsOf(members), members.back().source->name})) return count;
    }
    return whole;
  }

  std::vector<std::string> KnownTypes(std::span<const int> values) const {
    std::vector<std::string> types;
    for (const int value : values) {
      if (value == kNone) continue;
      const Operand& known = program_.values[value].known;
      types.push_back(absl::StrCat(known.dtype, known.shape));
    }
    return types;
  }

  std::vector<std::string> BoundTypes(const Binding::Step& step) const {
    std::vector<std::string> types;
    types.reserve(step.outputs.size());
    for (const int slot : step.outputs) {
      types.push_back(absl::StrCat(binding_->slots[slot].dtype, binding_->slots[slot].shape));
    }
    if (step.in_place) types[0] = absl::StrCat(step.in_place->dtype, step.in_place->shape);
    return types;
  }

  void Add(StepView step, const std::vector<int>& inputs, const std::vector<int>& outputs) {
    for (const int value : inputs) {
      const int source = value == kNone ? kNone : writers_[value];
      if (source != kNone && std::ranges::count(step.sources, source) == 0) {
        step.sources.push_back(source);
      }
    }
    for (const int value : outputs) {
      if (value != kNone) writers_[value] = static_cast<int>(steps_.size());
    }
    // A node may be lowered to several steps with the same ops. Both lists have those in order.
    if (const auto [same, end] = timed_.equal_range({step.ops, step.name}); same != end) {
      step.kernel = same->second->kernel;
      step.seconds = same->second->seconds;
      timed_.erase(same);
    }
    steps_.push_back(std::move(step));
  }

  const Program& program_;
  const Binding* const binding_;               // Of the first segment, unless it needs values.
  std::map<int, const Binding::Step*> bound_;  // By first instruction.
  std::multimap<OpsAndNode, const StepProfile*> timed_;
  std::vector<int> writers_;  // For each value, a step or kNone.
  std::vector<StepView> steps_;
};

}  // namespace

Result<std::vector<StepView>> ViewPlan(const std::shared_ptr<Runtime>& runtime,
                                       const Request& request, std::span<const Shape> shapes,
                                       const RunProfile& profile) {
  return Within(runtime->budget(), [&]() -> Result<std::vector<StepView>> {
    WEIR_ASSIGN_OR_RETURN(std::shared_ptr<const Program> program, CompileProgram(runtime, request));
    WEIR_RETURN_IF_ERROR(InitializeVariablesOf(*program));
    Execution execution(std::make_shared<Binder>(std::move(program)));
    WEIR_ASSIGN_OR_RETURN(const Binding* binding, execution.Prepare(shapes));
    return Viewer(execution.program(), binding, profile).View(shapes);
  });
}

}  // namespace weir
