#ifndef WEIR_CORE_DEVICE_H_
#define WEIR_CORE_DEVICE_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/core/kernel.h"
#include "weir/core/memory.h"
#include "weir/core/problem.h"

namespace weir {

// Work that a queue has recorded, to be queued again as a whole with the same addresses.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual Status Replay() = 0;
};

// Work that a device does in order, perhaps later. One thread uses a queue at a time, though not
// always the same one. Whatever the work reads or writes must stay as it is until Wait returns.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual Status CopyFromHost(void* to, const void* from, size_t bytes) = 0;
  virtual Status CopyToHost(void* to, const void* from, size_t bytes) = 0;
  virtual Status Copy(void* to, const void* from, size_t bytes) = 0;

  // Returns when all the work is done, with the first fault or bad value since the last call.
  virtual Status Wait() = 0;

  // These two order the work with that of a caller's stream, such as a cudaStream_t. What is queued
  // here from now on follows what is there already, or the other way round.
  virtual Status Follow(void* /*stream*/) { return {}; }
  virtual Status Lead(void* /*stream*/) { return Wait(); }

  // Records, and does not run, the kernels that `enqueue` runs on this queue. Null if the device
  // has nothing to gain from that. No copy, and no kernel that measures, is ever recorded, and a
  // recording is replayed and destroyed only while this queue lives.
  virtual Result<std::unique_ptr<Recording>> Record(absl::FunctionRef<Status()> /*enqueue*/) {
    return nullptr;
  }
};

// What the speed of a device's kernels depends on.
struct Chip {
  // Words joined by dashes, from the general to the particular, such as "cpu-avx2-amd-25". Chips
  // that share more of the first words are more alike.
  std::string architecture;
  std::string name;
  int threads = 1;         // Those of the host that share a kernel's work.
  size_t cache_bytes = 0;  // Of a device's last level. The host's is flushed by address.
};

// What a device's kernels for an op do with float32 operands that are stored in 16 bits.
struct Narrowing {
  enum Kind : uint8_t {
    kNone,     // They take none.
    kAccepts,  // They take any, but a result may need all of float32's range, as Exp's does.
    kPasses,   // Likewise, and 16 bits suit the result of an input that has no more.
    kRounds,   // Likewise, and it is a product, which rounds its factors to Problem::factors.
  };

  Kind kind = kNone;
  int factors = 0;  // How many of a product's first inputs they are.
};

// A processor with its memory and its kernels. Any thread may call these at any time.
class Device {
 public:
  virtual ~Device() = default;

  virtual const std::shared_ptr<Memory>& memory() const = 0;

  // Host memory that the device copies from and to fastest.
  virtual const std::shared_ptr<Memory>& pinned_memory() const { return HostMemory(); }

  virtual Chip chip() const { return {}; }

  // Null if the device's kernels finish before they return, as the CPU's do.
  virtual Result<std::unique_ptr<Queue>> NewQueue() = 0;

  // Asked at placement, of one operation whose shapes may be unknown. True promises a candidate
  // whatever the sizes turn out to be.
  virtual bool Supports(const Problem& problem) const = 0;

  virtual Narrowing NarrowingOf(std::string_view /*op*/) const { return {}; }

  // The ways to solve `problem`, best first. There need be none for a fused group.
  virtual Candidates CandidatesFor(const Problem& problem) = 0;
};

struct DeviceOptions {
  Precision precision = Precision::kFull;
  // Which of the GPUs that CUDA shows. By default it is the one that the process already uses, or
  // else the first.
  std::optional<int> index;
};

// A plug-in exports this as `extern "C" WeirOpenDevice`. It sets `device` or says what is missing.
// The plug-in is built with the library, and is never unloaded.
using OpenDeviceFunction = void(const DeviceOptions& options,
                                Result<std::shared_ptr<Device>>* device);

struct PreparedKernel {
  std::string name;
  std::shared_ptr<const Kernel> kernel;
  size_t bytes = 0;  // About what it keeps, but for tensors, which are charged as they are made.
};

// The first candidate for `problem` that can be prepared.
Result<PreparedKernel> Prepare(Device& device, const Problem& problem);

// A constant operand in `memory`, in the operand's dtype. All who ask share one copy.
Result<std::shared_ptr<const Tensor>> Resident(const Operand& operand,
                                               const std::shared_ptr<Memory>& memory);

// Runs a kernel once, outside any plan. The inputs and the results are host tensors.
Result<std::vector<Tensor>> RunOnce(Device& device, const Problem& problem, const Kernel& kernel,
                                    std::span<const Tensor> inputs);

}  // namespace weir

#endif  // WEIR_CORE_DEVICE_H_
