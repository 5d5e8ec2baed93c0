#ifndef WEIR_SESSION_PLAN_H_
#define WEIR_SESSION_PLAN_H_

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "weir/core/tensor.h"
#include "weir/session/profile.h"

namespace [[gnu::visibility("default")]] weir {

class Runner;

// A graph compiled for certain feeds, fetches and targets. It is a handle, and outlives its session
// if it must. Any number of threads may run it at once.
//
// `inputs` has a tensor for each feed. They are neither copied nor written, and not kept.
class Plan {
 public:
  // No move leaves a plan without its state.
  Plan(const Plan&) = default;
  Plan& operator=(const Plan&) = default;

  // Returns the buffers that the kernels wrote, one for each fetch. A fetch that is only a view of
  // a borrowed feed is borrowed too.
  Result<std::vector<Tensor>> Run(std::span<const Tensor> inputs) const;
  Result<std::vector<Tensor>> Run(std::initializer_list<Tensor> inputs) const {
    return Run(std::span(inputs));
  }

  // Writes each fetch straight into the caller's tensor, which has the fetch's dtype and shape and
  // overlaps no other input or output. An output that is Tensor() is set to a new tensor instead.
  Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const;

  // Does now all that a first run would do for host feeds of these shapes.
  Result<Runner> Bind(const std::vector<Shape>& shapes) const;

  // The steps for host feeds of these shapes, with their devices, kernels and memory.
  Result<std::string> Describe(const std::vector<Shape>& shapes) const;

  // Runs the plan once to warm up and then `runs` times, and times each step. These are real runs,
  // with all their effects. A GPU is waited for after each step. No other run is slowed.
  Result<RunProfile> Profile(std::span<const Tensor> inputs, int runs = 10) const;

 private:
  friend class Session;
  friend class Runner;
  friend class StatefulRunner;
  friend struct PlanAccess;
  struct State;

  explicit Plan(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// A plan bound to one set of shapes, with memory of its own, for one thread at a time.
//
// In a session with one thread, when there are no variables, no shape depends on a value and the
// caller gives every output, Weir allocates nothing, takes no lock and makes no system call during
// Run.
class Runner {
 public:
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  // The fetches' shapes. One that depends on values has kAny sizes, or no rank.
  const std::vector<Shape>& output_shapes() const;

  // As Plan::Run, for inputs of the bound shapes.
  Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  // Run, in the order of `stream`, a cudaStream_t: it follows the work that is on the stream, and
  // what is put there later follows it. Inputs on the host must be ready at the call. It may return
  // before the GPU has finished, so the host must leave the inputs and the outputs alone until
  // Wait.
  Status Enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs, void* stream);

  // Returns when all that was enqueued is done, with the first error that the GPU found.
  Status Wait();

 private:
  friend class Plan;
  struct State;

  explicit Runner(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace weir

#endif  // WEIR_SESSION_PLAN_H_
