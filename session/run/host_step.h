#ifndef WEIR_SESSION_RUN_HOST_STEP_H_
#define WEIR_SESSION_RUN_HOST_STEP_H_

#include <memory>
#include <span>
#include <vector>

#include "weir/session/run/execution.h"

namespace weir {

// Runs one host step for an Execution. For a call it has an Execution of each function in turn.
class HostStepRunner {
 public:
  HostStepRunner(const Binder& binder, const Program::HostStep& host_step, Profiler* profiler);

  // Takes the inputs from `ports`, and puts the outputs there.
  Status Run(std::span<Tensor> ports);

 private:
  Status Apply();
  Status Branch();
  Status Loop();
  Result<bool> Continues();
  Status Iterate();

  // Gives a callee its arguments, and calls it.
  template <typename Give>
  Status Call(int callee, std::span<Tensor> results, const Give& give);

  const Binder& binder_;
  const Program& program_ = binder_.program();
  const Program::HostStep& step_;
  Profiler* const profiler_;
  std::vector<std::unique_ptr<Execution>> callees_;  // Each is made when it is first called.
  std::vector<Tensor> inputs_;                       // For a loop, its state.
  std::vector<Tensor> outputs_;

  // For a loop. Between iterations these two hold the buffers that the next one will write.
  std::vector<Tensor> results_;
  Tensor verdict_;
  std::vector<bool> moves_;  // By position in the state: whether it is a list that is carried.
};

}  // namespace weir

#endif  // WEIR_SESSION_RUN_HOST_STEP_H_
