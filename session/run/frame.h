#ifndef WEIR_SESSION_RUN_FRAME_H_
#define WEIR_SESSION_RUN_FRAME_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/session/bind/binding.h"

namespace weir {

class Profiler;
class Transaction;

// A binding with its addresses filled in for particular arenas. One thread runs it at a time.
class Frame {
 public:
  static Result<std::unique_ptr<Frame>> Make(const Program& program,
                                             std::shared_ptr<const Binding> binding,
                                             const PerDevice<std::byte*>& arenas, Queue* queue,
                                             Profiler* profiler);

  const Binding& binding() const { return *binding_; }

  // About what it keeps alive, with its binding and its kernels but without tensors.
  size_t bytes() const { return bytes_; }

  // Whether the host has nothing to do but queue work, and so need not wait for any.
  bool only_queues() const { return only_queues_; }

  // Whether the steps end with nothing on the queue.
  bool ends_idle() const { return ends_idle_; }

  // Reads the segment's incoming ports and sets its outgoing ones. It writes a fetch into the
  // tensor that `outputs` has for it, if that fits. `transaction` may be null unless the binding
  // has a commit step. A `stream` is for a frame that only queues, whose kernels then follow it.
  //
  // Work may be left on the queue, even on an error. Release drops the tensors that it uses.
  Status Start(std::span<Tensor> ports, std::span<Tensor> outputs, Transaction* transaction,
               std::optional<void*> stream);
  void Release();

  // Until Release: the tensors that the frame made for the run, such as an aligned copy of a feed.
  std::span<const Tensor> held() const { return held_; }

 private:
  struct Call {
    const Kernel* kernel;
    KernelArgs args;
  };

  // An entry of `addresses_` that changes from run to run.
  struct Patch {
    int position;
    int slot;
  };

  // What a queue recorded for these addresses. Null until they have come up twice.
  struct Replay {
    std::vector<void*> addresses;
    std::unique_ptr<Recording> recording;
    int failures = 0;  // To record.
    int pause = 0;     // The runs to let pass before the next try.
  };

  // Either one step that needs the frame's help, or a parallel section, or as many plain kernels of
  // one device as possible.
  struct Stretch {
    int begin;
    int end;
    std::span<const Patch> patches;
    const Binding::Parallel* section;
    bool recordable;
    std::vector<Replay> replays;  // Oldest first.
  };

  Frame(const Program& program, std::shared_ptr<const Binding> binding, Queue* queue)
      : program_(program), binding_(std::move(binding)), queue_(queue) {}

  Status Resolve(const PerDevice<std::byte*>& arenas);
  Status ChargeForItself();
  void TimeWith(Profiler& profiler);
  Status Hold(int slot, const Shape& shape, std::span<Tensor> outputs);
  Status HoldAlignedCopy(int slot);
  Status HoldRelay(int slot, const Shape& shape);
  Status HoldAndPatch(std::span<const int> slots, std::span<Tensor> outputs);
  Status RunSteps(std::span<const Tensor> ports, std::span<Tensor> outputs,
                  Transaction* transaction);
  Status RunStretch(Stretch& stretch, std::span<Tensor> outputs, bool watched);
  Status RunKernels(int begin, int end);
  Status RunWatched(int begin, int end);
  Status CheckCancelled(int step) const;
  Status RunParallel(const Binding::Parallel& section);
  Status RunOrReplay(Stretch& stretch);
  void TryRecording(Stretch& stretch, Replay& replay);
  Status RunMeasured(int step, std::span<Tensor> outputs);
  Status Blame(int step, const Status& status) const;

  const Program& program_;
  const std::shared_ptr<const Binding> binding_;
  Queue* const queue_;
  std::byte* host_arena_ = nullptr;
  bool only_queues_ = false;
  bool ends_idle_ = true;
  std::optional<void*> stream_;  // The caller's, in a run that is enqueued.

  std::vector<void*> addresses_;  // Each step's inputs and then its outputs.
  std::vector<Patch> patches_;
  std::vector<std::unique_ptr<KernelState>> states_;
  std::vector<Call> calls_;  // By step.
  std::vector<std::unique_ptr<Kernel>> timed_kernels_;
  std::vector<Stretch> stretches_;
  std::vector<Shape> measured_;
  std::vector<Status> outcomes_;  // By branch, of the latest parallel section.

  std::vector<int> changing_slots_;
  // The owned slots. Whether an update can take over the store's buffer is known only at the commit
  // step, so those get their tensors there.
  std::vector<int> early_slots_;
  std::vector<int> committed_slots_;
  std::vector<const Tensor*> tensors_;  // By slot, unless it is in an arena.
  std::vector<Tensor> held_;            // By slot, during a run, if it is owned or measured.
  // By slot: the buffer through which enqueued runs send a fetch to the host. The queue orders
  // their uses of it, whereas the pool could not have it back until somebody waited.
  absl::flat_hash_map<int, Tensor> relays_;

  size_t bytes_ = 0;
  Charge charge_;
};

}  // namespace weir

#endif  // WEIR_SESSION_RUN_FRAME_H_
