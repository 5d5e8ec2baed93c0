// All that Weir's GPU kernels need from CUDA: memory, streams, and compiling and launching. The
// tests implement it a second time on the host, which runs the same kernel sources with no GPU.

#ifndef WEIR_OPS_CUDA_DRIVER_H_
#define WEIR_OPS_CUDA_DRIVER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/core/device.h"
#include "weir/core/gpu/gpu_memory.h"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// One kernel, or one instance of a kernel template.
struct Program {
  std::string_view file;    // In ops/cuda/kernels.
  std::string entry;        // Such as "Reduce<SumReducer>", in namespace weir::cuda.
  std::string definitions;  // Generated code that `entry` may name.

  std::string Source() const;
};

// A file of ops/cuda/kernels, under the path that includes it. Both texts end in a null.
struct SourceFile {
  std::string_view path;
  std::string_view text;
};
std::span<const SourceFile> KernelSources();

// A compiled program on the device.
class Function {
 public:
  virtual ~Function() = default;
};

struct Grid {
  int blocks_x = 1;
  int blocks_y = 1;
  int threads = 1;
  int shared_bytes = 0;
};

class Stream : public Queue {
 public:
  static constexpr int kCounters = 4096;

  Status Wait() final;
  Result<std::unique_ptr<Recording>> Record(absl::FunctionRef<Status()> enqueue) final;

  // For a number that the host must draw anew for each run. While recording, this gives the place
  // in device memory where each replay will find what draw() then returns. Otherwise it gives null.
  const uint64_t* DrawAtEachReplay(std::function<uint64_t()> draw);

  // The arguments have exactly the types of the kernel's parameters, up to what a pointer points
  // to.
  template <typename... Arguments>
  Status Launch(const Function& function, const Grid& grid, const Arguments&... arguments) {
    const Argument list[] = {{static_cast<const void*>(&arguments), sizeof(Arguments)}...};
    return LaunchWith(function, grid, list);
  }

  // What Follow and Lead take for this stream.
  virtual void* native() = 0;

  // Sets each byte to `value`.
  virtual Status Fill(void* to, int value, size_t bytes) = 0;

  // kCounters zeros in device memory, through which the blocks of one kernel can meet. The kernel
  // leaves them zero.
  unsigned* counters() const { return reinterpret_cast<unsigned*>(bad_index() + 1); }

  // Where kernels leave a bad index, in device memory. Wait reads and clears it, once it has been
  // told to expect one.
  BadIndex* bad_index() const { return static_cast<BadIndex*>(state()); }
  void ExpectBadIndices() { expects_bad_indices_ = true; }

 protected:
  static constexpr size_t kMostDraws = 4096;
  static constexpr size_t kStateBytes =
      sizeof(BadIndex) + kCounters * sizeof(unsigned) + kMostDraws * sizeof(uint64_t);

  // Record, for the device's work alone.
  virtual Result<std::unique_ptr<Recording>> Capture(absl::FunctionRef<Status()> enqueue) = 0;

  // That many bytes of device memory, which start as zeros.
  virtual void* state() const = 0;

  // Returns when all the work is done, with its first fault.
  virtual Status Synchronize() = 0;

  struct Argument {
    const void* data;
    size_t bytes;
  };
  virtual Status LaunchWith(const Function& function, const Grid& grid,
                            std::span<const Argument> arguments) = 0;

 private:
  class DrawingRecording;

  uint64_t* drawn() const { return reinterpret_cast<uint64_t*>(counters() + kCounters); }

  bool expects_bad_indices_ = false;
  std::vector<std::function<uint64_t()>>* draws_ = nullptr;  // Of the recording that is being made.
  std::vector<std::vector<uint64_t>> unsent_;  // What replays have drawn since the last wait.
};

inline Stream& StreamOf(const KernelArgs& args) { return static_cast<Stream&>(*args.queue); }

struct GpuProperties {
  std::string name;
  int multiprocessors = 0;
  int max_shared_bytes = 0;  // For one block.
  std::string compiler;      // With a program's text, this determines its binary.
  size_t cache_bytes = 0;    // Of L2.
  int index = 0;             // Among the GPUs that CUDA shows.
};

// Any thread may call these at any time. A driver outlives its streams and its functions.
class Driver : public GpuMemory {
 public:
  int index() const final { return properties().index; }

  virtual const GpuProperties& properties() const = 0;
  virtual const std::shared_ptr<Memory>& pinned_memory() const = 0;
  virtual Result<std::unique_ptr<Stream>> NewStream() = 0;
  virtual Result<std::string> Compile(const Program& program) = 0;
  virtual Result<std::unique_ptr<Function>> Load(const std::string& binary) = 0;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_DRIVER_H_
