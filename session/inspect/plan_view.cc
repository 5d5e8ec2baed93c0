#include "weir/session/inspect/plan_view.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "weir/core/errors.h"
#include "weir/session/bind/binding.h"

namespace weir {
namespace {

using Kind = StepView::Kind;
using Instructions = std::span<const Program::Instruction>;

constexpr char kUnbound[] = "bound during each run, as its shapes depend on values";

ResultView ViewSlot(const Binding::Slot& slot) {
  return {slot.dtype, slot.shape,
          slot.kind == Binding::Slot::Kind::kArena ? absl::StrCat("arena+", slot.offset)
          : slot.fetch != kNone                    ? absl::StrCat("fetch ", slot.fetch)
          : slot.reuses != kNone                   ? "in place"
                                                   : "pool"};
}

class Viewer {
 public:
  Viewer(const Program& program, const RunProfile& profile)
      : program_(program), writers_(program.values.size(), kNone) {
    for (const StepProfile& step : profile.steps) timed_.insert({{step.ops, step.node}, &step});
  }

  PlanView View(const Binding* binding, std::span<const Shape> shapes) && {
    for (int feed = 0; feed < std::ssize(shapes); ++feed) {
      const ResultView fed{program_.values[feed].known.dtype, shapes[feed]};
      Add({.kind = Kind::kFeed, .name = program_.feed_names[feed], .results = {fed}}, {}, {feed});
    }
    for (const Program::Segment& segment : program_.segments) {
      segment_ = plan_.segments++;
      segment_ == 0 && binding != nullptr ? AddBound(*binding) : AddUnbound(segment);
    }
    segment_ = kNone;
    for (size_t i = 0; i < program_.fetch_names.size(); ++i) {
      Add({.kind = Kind::kFetch, .name = program_.fetch_names[i]}, {program_.fetches[i]}, {});
    }
    return std::move(plan_);
  }

 private:
  void AddBound(const Binding& binding) {
    plan_.bound = true;
    plan_.cpu_arena_bytes = binding.arena_bytes[kCpu];
    if (binding.uses_gpu) plan_.gpu_arena_bytes = binding.arena_bytes[kGpu];
    for (const Binding::Step& step : binding.steps) {
      StepView view{.kind = step.kind == Binding::Step::Kind::kUpload     ? Kind::kUpload
                            : step.kind == Binding::Step::Kind::kDownload ? Kind::kDownload
                            : step.kind == Binding::Step::Kind::kWait     ? Kind::kWait
                                                                          : Kind::kWork,
                    .kernel = step.prepared ? step.prepared->name : "",
                    .device = step.device,
                    .branch = step.branch};
      for (const int slot : step.outputs) view.results.push_back(ViewSlot(binding.slots[slot]));
      if (step.in_place) {
        view.results[0].dtype = step.in_place->dtype;
        view.results[0].shape = step.in_place->shape;
      }
      AddGroup(std::move(view),
               instructions_.subspan(step.first_instruction, step.num_instructions));
    }
  }

  void AddUnbound(const Program::Segment& segment) {
    for (const Program::HostStep& step : segment.host_steps) {
      StepView view{
          .kind = Kind::kWork, .name = step.source->name, .ops = std::string(step.op->name)};
      for (const auto& [callee, fault, arguments] : step.callees) {
        view.functions.push_back(callee ? ViewProgram(*callee, nullptr, {}, {})
                                        : PlanView{.fault = fault});
      }
      std::vector<int> inputs(step.inputs.size());
      std::ranges::transform(step.inputs, inputs.begin(), &Program::HostStep::Argument::value);
      Add(std::move(view), inputs, step.outputs);
    }
    for (int i = segment.begin; i < segment.end;) {
      const Instructions members = FusedInRuns(i);
      i += static_cast<int>(members.size());
      if (members[0].at_bind || members[0].op->traits.view) continue;
      AddGroup({.kind = Kind::kWork, .device = members[0].device}, members);
    }
  }

  // As much of a group as one kernel took in the profile. Without one, all of it is assumed.
  Instructions FusedInRuns(int first) const {
    const Instructions whole = instructions_.subspan(first, instructions_[first].group_end - first);
    for (Instructions part = whole; !part.empty(); part = part.first(part.size() - 1)) {
      if (timed_.contains({OpsOf(part), part.back().source->name})) return part;
    }
    return whole;
  }

  void AddGroup(StepView step, Instructions members) {
    if (members.empty()) return Add(std::move(step), {}, {});  // A copy or a wait.
    step.name = members.back().source->name;
    step.ops = OpsOf(members);
    std::vector<int> inputs;
    for (const Program::Instruction& member : members) {
      inputs.insert(inputs.end(), member.inputs.begin(), member.inputs.end());
    }
    Add(std::move(step), inputs, members.back().outputs);
  }

  void Add(StepView step, const std::vector<int>& inputs, const std::vector<int>& outputs) {
    step.segment = segment_;
    for (const int value : inputs) {
      const int source = value == kNone ? kNone : writers_[program_.values[value].root];
      if (source != kNone && std::ranges::count(step.sources, source) == 0) {
        step.sources.push_back(source);
      }
    }
    const bool has_results = !step.results.empty();
    for (const int value : outputs) {
      writers_[value] = static_cast<int>(plan_.steps.size());
      const Operand& known = program_.values[value].known;
      if (!has_results) step.results.push_back({known.dtype, known.shape});
    }
    // A node may be lowered to several steps with the same ops. Both lists have those in order.
    if (const auto [same, end] = timed_.equal_range({step.ops, step.name}); same != end) {
      step.kernel = same->second->kernel;
      step.seconds = same->second->seconds;
      timed_.erase(same);
    }
    plan_.steps.push_back(std::move(step));
  }

  const Program& program_;
  const Instructions instructions_ = program_.instructions;
  // By ops and node.
  std::multimap<std::pair<std::string, std::string>, const StepProfile*> timed_;
  std::vector<int> writers_;  // For each value that is no view, a step or kNone.
  int segment_ = kNone;
  PlanView plan_;
};

void AppendResult(std::string* text, const ResultView& result) {
  const auto& [dtype, shape, place] = result;
  absl::StrAppend(text, dtype, shape, " (");
  if (shape.known()) absl::StrAppend(text, shape.num_elements() * SizeOf(dtype), " B, ");
  absl::StrAppend(text, place, ")");
}

std::string DescribeStep(const StepView& step, bool bound) {
  if (step.kind == Kind::kWait) return "wait";
  std::string work = absl::StrCat(step.ops, " '", step.name, "'");
  if (!bound) return work;
  const std::string results = " -> " + absl::StrJoin(step.results, ", ", AppendResult);
  if (step.kind == Kind::kUpload) return "upload" + results;
  if (step.kind == Kind::kDownload) return "download" + results;
  const std::string branch = step.branch == 0 ? "" : absl::StrCat("branch ", step.branch, ": ");
  return absl::StrCat(branch, work, " [", step.kernel, "]", results);
}

}  // namespace

PlanView ViewProgram(const Program& program, const Binding* binding, std::span<const Shape> shapes,
                     const RunProfile& profile) {
  return Viewer(program, profile).View(binding, shapes);
}

std::string Describe(const PlanView& plan) {
  if (!plan.fault.ok()) return absl::StrCat("fails: ", plan.fault.message());
  const int64_t steps = std::ranges::count(plan.steps, 0, &StepView::segment);
  std::string binding =
      absl::StrCat(Counted(steps, "step"), ", cpu arena ", plan.cpu_arena_bytes, " B");
  if (plan.gpu_arena_bytes) absl::StrAppend(&binding, ", gpu arena ", *plan.gpu_arena_bytes, " B");
  std::string text;
  auto step = std::ranges::find_if(plan.steps, [](const StepView& s) { return s.segment >= 0; });
  for (int segment = 0; segment < plan.segments; ++segment) {
    const bool bound = plan.bound && segment == 0;
    absl::StrAppend(&text, "segment ", segment, ": ", bound ? binding : kUnbound, "\n");
    for (int number = 0; step != plan.steps.end() && step->segment == segment; ++step) {
      absl::StrAppendFormat(&text, "%5d  %s  %s\n", number++, NameOf(step->device),
                            DescribeStep(*step, bound));
      for (int i = 0; const PlanView& function : step->functions) {
        absl::StrAppend(&text, "         function ", i++, "\n");
        for (const auto line : absl::StrSplit(Describe(function), '\n', absl::SkipEmpty())) {
          absl::StrAppend(&text, "           ", line, "\n");
        }
      }
    }
  }
  return text;
}

}  // namespace weir
