#ifndef WEIR_CORE_CANCEL_H_
#define WEIR_CORE_CANCEL_H_

#include <chrono>
#include <stop_token>

#include "weir/core/status.h"

namespace [[gnu::visibility("default")]] weir {

// While it lives, whatever this thread loads, compiles or runs stops early if it is told to. Scopes
// nest, and any of them can stop the work.
//
//   const CancelScope scope(std::chrono::milliseconds(50));
//   auto results = session.Run(feeds, fetches);  // May fail with kDeadlineExceeded.
//
// A run stops between two of its steps, or two iterations of a loop. It leaves the session usable.
class CancelScope {
 public:
  using Clock = std::chrono::steady_clock;

  // Once `token`'s source has requested a stop, the code is kCancelled.
  explicit CancelScope(std::stop_token token) : CancelScope(kNever, std::move(token)) {}
  explicit CancelScope(Clock::time_point deadline, std::stop_token token = {});
  explicit CancelScope(std::chrono::duration<double> timeout, std::stop_token token = {});
  ~CancelScope();
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;

  // Whether this thread is in any scope.
  static bool Active();

  // Why this thread's work should stop, if it should. A slow op of your own can call it.
  static Status Check();

 private:
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  const Clock::time_point deadline_;
  const std::stop_token token_;
  const CancelScope* const outer_;
};

}  // namespace weir

#endif  // WEIR_CORE_CANCEL_H_
