// What a run must know of a GPU that is one of several in a process.

#ifndef WEIR_CORE_GPU_GPU_MEMORY_H_
#define WEIR_CORE_GPU_GPU_MEMORY_H_

#include <optional>

#include "weir/core/device.h"
#include "weir/core/memory.h"

namespace weir {

// Where an address leads, whoever allocated it.
struct Whereabouts {
  std::optional<int> gpu;  // The one GPU that can use it, if it is in a GPU's memory.
  bool pinned = false;     // Whether it is host memory that a GPU copies from and to by itself.
};

class GpuMemory : public Memory {
 public:
  // Null for a device that only stands in for a GPU.
  static const GpuMemory* Of(const Device& device) {
    return dynamic_cast<const GpuMemory*>(device.memory().get());
  }

  DeviceType type() const final { return kGpu; }

  virtual int index() const = 0;
  virtual Whereabouts Locate(const void* address) const = 0;

 private:
  friend class GpuScope;

  // Makes this the thread's current GPU, and returns the one that was.
  virtual int Enter() const = 0;
  virtual void Leave(int previous) const = 0;
};

// While it lives, the vendor's libraries work on `gpu` in this thread. Afterwards the caller's own
// code finds the GPU that it had chosen. It does nothing for null.
class GpuScope {
 public:
  explicit GpuScope(const GpuMemory* gpu) : gpu_(gpu), previous_(gpu ? gpu->Enter() : 0) {}
  ~GpuScope() {
    if (gpu_ != nullptr) gpu_->Leave(previous_);
  }
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;

 private:
  const GpuMemory* const gpu_;
  const int previous_;
};

}  // namespace weir

#endif  // WEIR_CORE_GPU_GPU_MEMORY_H_
