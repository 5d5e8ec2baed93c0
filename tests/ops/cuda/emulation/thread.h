// What passes between the emulation and a kernel that the host's compiler has built. It includes
// nothing, which keeps those builds quick.

#ifndef WEIR_TESTS_OPS_CUDA_EMULATION_THREAD_H_
#define WEIR_TESTS_OPS_CUDA_EMULATION_THREAD_H_

namespace weir::cuda {

struct Index3 {
  unsigned x = 0;
  unsigned y = 0;
  unsigned z = 0;
};

// One CUDA thread.
class EmulatedThread {
 public:
  static constexpr int kWarpSize = 32;
  static constexpr int kLaneBytes = 48;

  // Waits for the block's other threads, and says whether the predicate held in any.
  virtual bool Barrier(bool predicate) = 0;

  // Waits for the warp's other lanes. Lane i's value is at i * kLaneBytes until the next exchange.
  virtual const char* Exchange(const void* value, int bytes) = 0;

  // The copy happens at the last moment that CUDA allows. A null `from` stands for zeros.
  virtual void CopyAsync(void* to, const void* from, int bytes) = 0;
  virtual void CommitCopies() = 0;
  virtual void AwaitCopies(int pending_groups) = 0;

  Index3 thread_index;
  Index3 block_index;
  Index3 block_size;
  Index3 grid_size;
  void* shared_memory = nullptr;
  bool awaited_previous_kernel = false;

 protected:
  ~EmulatedThread() = default;
};

// A compiled program exports one of these as `weir_emulated_kernel`.
struct EmulatedKernel {
  struct Parameter {
    unsigned long bytes;
    bool is_pointer;
  };

  int num_parameters;
  const Parameter* parameters;
  void (*run)(EmulatedThread& thread, const void* const* arguments);
};

}  // namespace weir::cuda

#endif  // WEIR_TESTS_OPS_CUDA_EMULATION_THREAD_H_
