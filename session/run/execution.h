#ifndef WEIR_SESSION_RUN_EXECUTION_H_
#define WEIR_SESSION_RUN_EXECUTION_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/session/bind/binder.h"
#include "weir/session/run/backlog.h"
#include "weir/session/run/frame.h"

namespace weir {

class GpuMemory;
class HostStepRunner;
class Transaction;

// All that a run of a plan changes: arenas, a queue and frames. It serves one run at a time, and a
// warm one needs nothing from the rest of the session.
class Execution {
 public:
  explicit Execution(std::shared_ptr<Binder> binder, Profiler* profiler = nullptr);
  ~Execution();

  const Program& program() const { return program_; }
  const std::shared_ptr<Binder>& binder() const { return binder_; }

  // Whether Run or Prepare has failed, having done nothing, because a folded variable has changed.
  bool outdated() const { return outdated_; }

  // The contract is Plan::Run's.
  Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  // Likewise, but only the first `checked` outputs are the user's. Each of the others may be the
  // very tensor of an input that its kernel updates.
  Status RunInPlace(std::span<const Tensor> inputs, std::span<Tensor> outputs, size_t checked);

  // The contracts are Runner's. While there is a backlog, only these may be called.
  Status Enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs, void* stream);
  Status Wait();
  const Backlog& backlog() const { return backlog_; }

  // These two run the program of a function, with no check. A result that is already set is a spare
  // buffer, which is used if it fits.
  Tensor& argument(int feed) { return ports_[feed]; }
  Status Call(std::span<Tensor> results);

  // Readies the first segment for host feeds of these shapes. Null if it depends on their values.
  Result<const Binding*> Prepare(std::span<const Shape> shapes);

  // Touches the host arena, so that no run waits for the system to supply its pages.
  void TouchArena();

 private:
  struct KeyedFrame {
    std::string key;
    std::unique_ptr<Frame> frame;
  };

  Status CheckFeed(int feed, DType dtype, const Shape& shape) const;
  Status CheckCounts(size_t inputs, size_t outputs) const;
  Status CheckArguments(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
  Status CheckOutputShape(int fetch, const Tensor& output, const Shape& shape) const;
  Status RunChecked(std::span<const Tensor> inputs, std::span<Tensor> outputs);
  bool InvolvesGpu(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
  bool MayReturnEarly(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
  Status CatchUp();
  void FinishBacklog();
  Status Settle(std::span<const Tensor> outputs, Transaction& transaction, bool made_last);
  // A function's program has no transaction, and its outputs are not checked.
  Status RunSegments(std::span<Tensor> outputs, Transaction* transaction);
  Status RunKernels(int segment, std::span<Tensor> outputs, Transaction* transaction);
  Status RunFrame(Frame& frame, bool delivers, std::span<Tensor> outputs, Transaction* transaction);
  Status Deliver(std::span<Tensor> outputs);
  Status QueueCopies(std::span<Tensor> outputs);
  Result<Frame*> FrameFor(int segment);
  Result<std::unique_ptr<Frame>> MakeFrame(int segment);
  void DropSpareFrames(int segment);
  void DropFrames();
  Status Reserve(const Binding& binding);
  Status OpenQueue();
  void ClearPorts();
  const Tensor& ResultOf(size_t fetch) const;

  const std::shared_ptr<Binder> binder_;
  const Program& program_;
  Profiler* const profiler_;
  std::vector<Tensor> ports_;  // Empty tensors between runs.
  std::string key_;
  bool outdated_ = false;
  PerDevice<Tensor> arenas_;  // No value in them outlives its segment, so all frames share them.
  std::unique_ptr<Queue> queue_;
  const GpuMemory* gpu_ = nullptr;  // Once it is known to be open.
  std::optional<void*> stream_;     // The caller's, during a run that may return early.
  bool copies_queued_ = false;      // Whether this run has queued those into the caller's outputs.
  Backlog backlog_;
  std::vector<std::vector<KeyedFrame>> frames_;  // By segment, the most recent first.
  size_t spare_bytes_ = 0;                       // Of those that are not the first.
  std::vector<HostStepRunner> host_steps_;       // Those of all the segments, in order.
};

}  // namespace weir

#endif  // WEIR_SESSION_RUN_EXECUTION_H_
