#include "weir/core/cancel.h"

#include <algorithm>
#include <utility>

namespace weir {
namespace {

using Clock = CancelScope::Clock;

constinit thread_local const CancelScope* innermost_cancel = nullptr;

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

bool CancelScope::Active() { return innermost_cancel != nullptr; }

Status CancelScope::Check() {
  for (const CancelScope* scope = innermost_cancel; scope != nullptr; scope = scope->outer_) {
    if (scope->token_.stop_requested()) return {StatusCode::kCancelled, "it was cancelled"};
    if (scope->deadline_ != kNever && Clock::now() >= scope->deadline_) {
      return {StatusCode::kDeadlineExceeded, "its deadline has passed"};
    }
  }
  return {};
}

}  // namespace weir
