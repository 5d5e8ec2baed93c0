#include "weir/session/run/profiler.h"

#include <algorithm>

#include "weir/core/cores/rehearsal.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

constexpr size_t kMostCalls = 1'000'000;

double Seconds(Profiler::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

double MedianAfterFirst(std::vector<double> times) {
  const auto middle = times.begin() + 1 + (std::ssize(times) - 1) / 2;
  std::nth_element(times.begin() + 1, middle, times.end());
  return *middle;
}

}  // namespace

class Profiler::TimedKernel final : public Kernel {
 public:
  TimedKernel(Profiler& profiler, int number, const Binding::Step& step)
      : profiler_(profiler), number_(number), step_(step) {}

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    start_ = Clock::now();
    return step_.prepared->kernel->Measure(args, shapes);
  }

  Status Run(const KernelArgs& args) const override {
    if (step_.kind == Binding::Step::Kind::kKernel) start_ = Clock::now();
    WEIR_RETURN_IF_ERROR(step_.prepared->kernel->Run(args));
    if (args.queue != nullptr) WEIR_RETURN_IF_ERROR(args.queue->Wait());
    profiler_.Record(number_, start_, step_.cost, step_.branch);
    return {};
  }

 private:
  Profiler& profiler_;
  const int number_;
  const Binding::Step& step_;
  mutable Clock::time_point start_;
};

std::unique_ptr<Kernel> Profiler::Timed(const Program& program, const Binding::Step& step) {
  const auto instructions =
      std::span(program.instructions).subspan(step.first_instruction, step.num_instructions);
  const int number = StepFor(
      instructions.data(),
      {OpsOf(instructions), instructions.back().source->name, step.prepared->name, step.device});
  return std::make_unique<TimedKernel>(*this, number, step);
}

void Profiler::Record(const Program::HostStep& host_step, Clock::time_point start) {
  const auto known = steps_.find(&host_step);
  Record(known != steps_.end() ? known->second
                               : StepFor(&host_step, {std::string(host_step.op->name),
                                                      host_step.source->name, "host"}),
         start, {}, /*branch=*/0);
}

int Profiler::StepFor(const void* instruction, const StepProfile& step) {
  const auto [entry, added] = steps_.emplace(instruction, profile_.steps.size());
  if (added) {
    profile_.steps.push_back(step);
    step_times_.emplace_back(run_times_.size());
  }
  return entry->second;
}

void Profiler::Record(int step, Clock::time_point start, const Binding::Step::Cost& cost,
                      int branch) {
  const double seconds = Seconds(Clock::now() - start);
  const std::scoped_lock lock(recording_);
  if (Rehearsal* rehearsal = Rehearsal::Current())
    rehearsal->EndStep(step, Rehearsal::Seconds(seconds));
  StepProfile& sums = profile_.steps[step];
  sums.branch = branch;
  ++sums.calls;
  sums.seconds += seconds;
  sums.flops += cost.flops;
  sums.bytes += cost.bytes;
  if (profile_.calls.size() < kMostCalls) {
    profile_.calls.push_back({step, Seconds(start - start_), seconds});
  }
}

void Profiler::BeginRun() {
  profile_.calls.clear();
  for (StepProfile& step : profile_.steps) {
    step.calls = 0;
    step.seconds = step.flops = step.bytes = 0;
  }
  if (Rehearsal* rehearsal = Rehearsal::Current()) rehearsal->BeginRun();
  start_ = Clock::now();
}

void Profiler::EndRun() {
  run_times_.push_back(Seconds(Clock::now() - start_));
  Rehearsal* rehearsal = Rehearsal::Current();
  if (rehearsal != nullptr && run_times_.size() > 1) rehearsal->EndRun();  // The first also binds.
  for (size_t i = 0; i < step_times_.size(); ++i)
    step_times_[i].push_back(profile_.steps[i].seconds);
}

RunProfile Profiler::Finish() && {
  profile_.seconds = MedianAfterFirst(run_times_);
  for (size_t i = 0; i < step_times_.size(); ++i) {
    profile_.steps[i].seconds = MedianAfterFirst(step_times_[i]);
  }
  return std::move(profile_);
}

}  // namespace weir
