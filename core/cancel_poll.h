#ifndef WEIR_CORE_CANCEL_POLL_H_
#define WEIR_CORE_CANCEL_POLL_H_

#include <chrono>

#include "absl/functional/function_ref.h"
#include "weir/core/cancel.h"

namespace weir {

// As a CancelScope, for a reason to stop that has to be asked for, at some cost. While it lives,
// this thread's work asks about every `period`, though not in its first, and never under a lock.
// Only the innermost is asked.
class CancelPoll {
 public:
  CancelPoll(absl::FunctionRef<bool()> should_stop, std::chrono::milliseconds period);
  ~CancelPoll();
  CancelPoll(const CancelPoll&) = delete;
  CancelPoll& operator=(const CancelPoll&) = delete;

  // Whether it has been told to stop.
  bool stopped() const { return stopped_; }

 private:
  friend class CancelScope;

  bool Poll();

  const absl::FunctionRef<bool()> should_stop_;
  const std::chrono::nanoseconds period_;
  std::chrono::nanoseconds next_;
  bool stopped_ = false;
  CancelPoll* const outer_;
};

}  // namespace weir

#endif  // WEIR_CORE_CANCEL_POLL_H_
