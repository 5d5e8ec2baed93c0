#include "weir/core/cancel.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "weir/core/cancel_poll.h"
#include "weir/core/os/fork_safety.h"

namespace weir {
namespace {

using Clock = CancelScope::Clock;

constinit thread_local const CancelScope* innermost_cancel = nullptr;
constinit thread_local CancelPoll* innermost_poll = nullptr;

// It is read between any two steps, and this clock is quicker than a precise one.
std::chrono::nanoseconds RoughlyNow() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

Status Cancelled() { return {StatusCode::kCancelled, "it was cancelled"}; }

// The clock's count would overflow after 292 years, and callers write "no timeout" as the longest.
Clock::time_point After(std::chrono::duration<double> timeout) {
  constexpr std::chrono::duration<double> kLongest = std::chrono::years(100);
  return Clock::now() +
         std::chrono::ceil<Clock::duration>(std::max(-kLongest, std::min(kLongest, timeout)));
}

}  // namespace

CancelScope::CancelScope(Clock::time_point deadline, std::stop_token token)
    : deadline_(deadline),
      token_(std::move(token)),
      outer_(std::exchange(innermost_cancel, this)) {}

CancelScope::CancelScope(std::chrono::duration<double> timeout, std::stop_token token)
    : CancelScope(After(timeout), std::move(token)) {}

CancelScope::~CancelScope() { innermost_cancel = outer_; }

bool CancelScope::Active() { return innermost_cancel != nullptr || innermost_poll != nullptr; }

Status CancelScope::Check() {
  if (innermost_poll != nullptr && innermost_poll->Poll()) return Cancelled();
  for (const CancelScope* scope = innermost_cancel; scope != nullptr; scope = scope->outer_) {
    if (scope->token_.stop_requested()) return Cancelled();
    if (scope->deadline_ != kNever && Clock::now() >= scope->deadline_) {
      return {StatusCode::kDeadlineExceeded, "its deadline has passed"};
    }
  }
  return {};
}

CancelPoll::CancelPoll(absl::FunctionRef<bool()> should_stop, std::chrono::milliseconds period)
    : should_stop_(should_stop),
      period_(period),
      next_(RoughlyNow() + period),
      outer_(std::exchange(innermost_poll, this)) {}

CancelPoll::~CancelPoll() { innermost_poll = outer_; }

bool CancelPoll::Poll() {
  if (stopped_ || RoughlyNow() < next_ || HoldsALock()) return stopped_;
  stopped_ = should_stop_();
  next_ = RoughlyNow() + period_;
  return stopped_;
}

}  // namespace weir
