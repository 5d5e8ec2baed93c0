#ifndef WEIR_SESSION_RUN_PROFILER_H_
#define WEIR_SESSION_RUN_PROFILER_H_

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/session/bind/binding.h"
#include "weir/session/profile.h"

namespace weir {

// Times the steps of one Execution. Its frames call kernels that wrap the real ones, so other
// executions have nothing to check.
class Profiler {
 public:
  using Clock = std::chrono::steady_clock;

  // A kernel that runs the step's own, waits for its device, and reports here.
  std::unique_ptr<Kernel> Timed(const Program& program, const Binding::Step& step);

  // Reports a host step that began at `start` and has just ended.
  void Record(const Program::HostStep& host_step, Clock::time_point start);

  void BeginRun();
  void EndRun();

  // Of the runs that have ended, without the first, which bound the plan and warmed the caches.
  RunProfile Finish() &&;

 private:
  class TimedKernel;

  int StepFor(const void* instruction, const StepProfile& step);
  void Record(int step, Clock::time_point start, const Binding::Step::Cost& cost, int branch);

  std::mutex recording_;  // The branches of a parallel section report at once.
  RunProfile profile_;    // Its numbers are those of the run in progress.
  absl::flat_hash_map<const void*, int> steps_;
  Clock::time_point start_;
  std::vector<double> run_times_;
  std::vector<std::vector<double>> step_times_;  // By step, and then by run.
};

}  // namespace weir

#endif  // WEIR_SESSION_RUN_PROFILER_H_
