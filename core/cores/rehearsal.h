#ifndef WEIR_CORE_CORES_REHEARSAL_H_
#define WEIR_CORE_CORES_REHEARSAL_H_

#include <chrono>
#include <vector>

#include "absl/functional/function_ref.h"

namespace weir {

// Tells how a plan would run with a core for each of its threads, on a machine that has fewer.
// While one lives, this thread does all the tasks of its parallel loops itself, and times each. It
// then deals them out, each to the first thread that would be free. That is a bound, since threads
// meet at no cost here, and do not compete for memory.
class Rehearsal {
 public:
  using Seconds = std::chrono::duration<double>;

  struct Step {
    int tasks = 1;   // The most in one of its loops.
    Seconds work{};  // Of all the threads together.
    Seconds span{};  // From its start to its end.
  };

  explicit Rehearsal(Seconds (*now)() = Now);
  ~Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

  // That of this thread, or null.
  static Rehearsal* Current();

  // For the pool.
  void RunLoop(int tasks, int threads, absl::FunctionRef<void(int)> task);

  // For the profiler. A step may be called many times in a run, or from within a task.
  void BeginRun();
  void EndStep(int step, Seconds took);
  void EndRun();

  // By their numbers in the profile, each with its quickest of the runs.
  const std::vector<Step>& steps() const { return quickest_; }

 private:
  struct Call {
    int step;
    Step times;
  };

  static Seconds Now() { return std::chrono::steady_clock::now().time_since_epoch(); }

  Seconds (*const now_)();
  Rehearsal* const outer_;
  int tasks_ = 1;    // These two are of the loops since the last step ended.
  Seconds saved_{};  // Their work, less their span.
  std::vector<Call> calls_;
  std::vector<Step> quickest_;
};

}  // namespace weir

#endif  // WEIR_CORE_CORES_REHEARSAL_H_
