#include "tests/session/late_device.h"

#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include "weir/built_in.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

// Between a device address and the host address behind it. x86-64 faults on the former.
void* Flip(const void* address) {
  constexpr uintptr_t kDeviceBit = uintptr_t{1} << 62;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address ? reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ kDeviceBit)
                 : nullptr;
}

Status Move(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return {};
}

class LateMemory final : public Memory {
 public:
  explicit LateMemory(std::shared_ptr<LateDeviceLog> log) : log_(std::move(log)) {}

  DeviceType type() const override { return kGpu; }
  size_t alignment() const override { return HostMemory()->alignment(); }
  void* Allocate(size_t bytes) override {
    ++log_->live_allocations;
    return Flip(std::memset(HostMemory()->Allocate(bytes), 0xFF, bytes));
  }
  void Free(void* data) override {
    --log_->live_allocations;
    HostMemory()->Free(Flip(data));
  }
  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    return Move(Flip(to), from, bytes);
  }
  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return Move(to, Flip(from), bytes);
  }

 private:
  std::shared_ptr<LateDeviceLog> log_;
};

class LateQueue final : public Queue {
 public:
  using Work = std::function<Status()>;

  explicit LateQueue(LateDeviceLog& log) : log_(log) {}

  Status Push(Work work) {
    pending_.push_back(std::move(work));
    return {};
  }
  Status PushKernel(Work work) {
    ++log_.kernels_queued;
    return Push(std::move(work));
  }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    return Push([=] { return Move(Flip(to), from, bytes); });
  }
  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return Push([=] { return Move(to, Flip(from), bytes); });
  }
  Status Copy(void* to, const void* from, size_t bytes) override {
    return Push([=] { return Move(Flip(to), Flip(from), bytes); });
  }

  Status Wait() override {
    for (const Work& work : std::exchange(pending_, {})) WEIR_RETURN_IF_ERROR(work());
    return {};
  }

  Result<std::unique_ptr<Recording>> Record(absl::FunctionRef<Status()> enqueue) override {
    std::vector<Work> earlier = std::exchange(pending_, {});
    WEIR_RETURN_IF_ERROR(enqueue());
    return std::make_unique<Tape>(*this, std::exchange(pending_, std::move(earlier)));
  }

 private:
  class Tape final : public Recording {
   public:
    Tape(LateQueue& queue, std::vector<Work> work) : queue_(queue), work_(std::move(work)) {}

    Status Replay() override {
      ++queue_.log_.replays;
      queue_.pending_.insert(queue_.pending_.end(), work_.begin(), work_.end());
      return {};
    }

   private:
    LateQueue& queue_;
    std::vector<Work> work_;
  };

  LateDeviceLog& log_;
  std::vector<Work> pending_;
};

// The arguments of one launch, with host addresses.
struct HostArgs {
  KernelArgs args() const { return {inputs.data(), outputs.data(), scratch, state}; }

  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  void* scratch;
  KernelState* state;
};

class LateKernel final : public Kernel {
 public:
  LateKernel(std::unique_ptr<Kernel> kernel, const Problem& problem)
      : kernel_(std::move(kernel)), inputs_(problem.num_inputs), outputs_(problem.num_outputs()) {
    needs_ = kernel_->needs();
  }

  Result<std::unique_ptr<KernelState>> NewState() const override { return kernel_->NewState(); }

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    WEIR_RETURN_IF_ERROR(args.queue->Wait());
    return kernel_->Measure(OnHost(args).args(), shapes);
  }

  Status Run(const KernelArgs& args) const override {
    return static_cast<LateQueue*>(args.queue)->PushKernel([this, host = OnHost(args)] {
      return kernel_->Run(host.args());
    });
  }

 private:
  HostArgs OnHost(const KernelArgs& args) const {
    HostArgs host{.scratch = Flip(args.scratch), .state = args.state};
    for (int i = 0; i < inputs_; ++i) host.inputs.push_back(Flip(args.inputs[i]));
    for (int i = 0; i < outputs_; ++i) host.outputs.push_back(Flip(args.outputs[i]));
    return host;
  }

  std::unique_ptr<Kernel> kernel_;
  int inputs_;
  int outputs_;
};

class LateDevice final : public Device {
 public:
  explicit LateDevice(const std::shared_ptr<LateDeviceLog>& log)
      : log_(log),
        memory_(std::make_shared<LateMemory>(log)),
        cpu_(BuiltInBackend().make_cpu(ThreadPool::Shared(1))) {}

  const std::shared_ptr<Memory>& memory() const override { return memory_; }
  Result<std::unique_ptr<Queue>> NewQueue() override { return std::make_unique<LateQueue>(*log_); }
  bool Supports(const Problem& problem) const override {
    return problem.op() != "Tanh" && cpu_->Supports(problem);
  }

  Candidates CandidatesFor(const Problem& problem) override {
    Candidates candidates = cpu_->CandidatesFor(problem);
    for (Candidate& candidate : candidates) {
      candidate.prepare = [&problem,
                           prepare = candidate.prepare]() -> Result<std::unique_ptr<Kernel>> {
        WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, prepare());
        return std::make_unique<LateKernel>(std::move(kernel), problem);
      };
    }
    return candidates;
  }

 private:
  std::shared_ptr<LateDeviceLog> log_;
  std::shared_ptr<Memory> memory_;
  std::shared_ptr<Device> cpu_;
};

}  // namespace

Backend BackendWithLateDevice(const std::shared_ptr<LateDeviceLog>& log) {
  Backend backend = BuiltInBackend();
  backend.open_gpu = [log](const DeviceOptions&) -> Result<std::shared_ptr<Device>> {
    return std::make_shared<LateDevice>(log);
  };
  return backend;
}

}  // namespace weir
