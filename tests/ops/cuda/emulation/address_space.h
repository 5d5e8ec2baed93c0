#ifndef WEIR_TESTS_OPS_CUDA_EMULATION_ADDRESS_SPACE_H_
#define WEIR_TESTS_OPS_CUDA_EMULATION_ADDRESS_SPACE_H_

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>

#include "weir/core/gpu/gpu_memory.h"

namespace weir::cuda {

// The memory of all the emulated GPUs, and the host's pinned memory.
class AddressSpace {
 public:
  static constexpr size_t kAlignment = 16;

  static AddressSpace& Get();

  // The whole emulation has this one lock. Hold it for the calls below.
  std::mutex& mutex() { return mutex_; }

  // With no GPU, the memory is pinned. Null if there is none left.
  void* Allocate(std::optional<int> gpu, size_t bytes);
  void Free(void* data);

  // Where all those bytes are. A range that leaves its allocation counts as the host's.
  Whereabouts Locate(const void* address, size_t bytes) const;

  // Only in between can that GPU's memory be touched.
  void Open(int gpu) const;
  void Close(int gpu) const;

 private:
  struct Allocation {
    std::optional<int> gpu;
    size_t bytes;
    void* pages;
    size_t page_bytes;
  };

  void Protect(int gpu, int access) const;

  std::mutex mutex_;
  std::map<const char*, Allocation> allocations_;
};

}  // namespace weir::cuda

#endif  // WEIR_TESTS_OPS_CUDA_EMULATION_ADDRESS_SPACE_H_
