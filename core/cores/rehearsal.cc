#include "weir/core/cores/rehearsal.h"

#include <algorithm>
#include <span>
#include <utility>

namespace weir {
namespace {

constinit thread_local Rehearsal* innermost_rehearsal = nullptr;

}  // namespace

Rehearsal::Rehearsal(Seconds (*now)())
    : now_(now), outer_(std::exchange(innermost_rehearsal, this)) {}

Rehearsal::~Rehearsal() { innermost_rehearsal = outer_; }

Rehearsal* Rehearsal::Current() { return innermost_rehearsal; }

void Rehearsal::RunLoop(int tasks, int threads, absl::FunctionRef<void(int)> task) {
  const size_t earlier_calls = calls_.size();
  std::vector<Seconds> busy(threads);
  Seconds work{};
  for (int i = 0; i < tasks; ++i) {
    const Seconds start = now_();
    task(i);
    const Seconds took = now_() - start;
    *std::ranges::min_element(busy) += took;
    work += took;
  }
  const Seconds span = std::ranges::max(busy);
  if (calls_.size() == earlier_calls) {
    tasks_ = std::max(tasks_, tasks);
    saved_ += work - span;
    return;
  }
  // The tasks were branches, whose steps share the span.
  for (Call& call : std::span(calls_).subspan(earlier_calls)) {
    call.times.tasks = tasks;
    call.times.span *= span / work;
  }
}

void Rehearsal::BeginRun() {
  calls_.clear();
  tasks_ = 1;
  saved_ = {};
}

void Rehearsal::EndStep(int step, Seconds took) {
  calls_.push_back({step, {std::exchange(tasks_, 1), took, took - std::exchange(saved_, {})}});
}

void Rehearsal::EndRun() {
  std::vector<Step> sums;
  for (const auto& [step, times] : calls_) {
    if (std::ssize(sums) <= step) sums.resize(step + 1);
    sums[step] = {std::max(sums[step].tasks, times.tasks), sums[step].work + times.work,
                  sums[step].span + times.span};
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    if (i == quickest_.size()) quickest_.push_back(sums[i]);
    if (sums[i].span < quickest_[i].span) quickest_[i] = sums[i];
  }
}

}  // namespace weir
