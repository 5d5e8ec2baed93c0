// Raw memory on the host or on a device, and the owners that tensors share.

#ifndef WEIR_CORE_MEMORY_H_
#define WEIR_CORE_MEMORY_H_

#include <cstddef>
#include <memory>

#include "weir/core/device_type.h"
#include "weir/core/status.h"
#include "weir/core/tensor.h"

namespace weir {

// The memory of one device. Any thread may call these at any time.
class Memory {
 public:
  virtual ~Memory() = default;

  virtual DeviceType type() const = 0;

  // What Allocate aligns to, and so what arena slots align to. Feeds and the caller's outputs are
  // aligned only to their element.
  virtual size_t alignment() const = 0;

  // Null if memory has run out. `bytes` is not zero.
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* data) = 0;

  // Blocking copies, for weights and for reading a fetch. A run copies through a Queue.
  virtual Status CopyFromHost(void* to, const void* from, size_t bytes) = 0;
  virtual Status CopyToHost(void* to, const void* from, size_t bytes) = 0;
};

const std::shared_ptr<Memory>& HostMemory();

// Owns the bytes behind some tensors, and frees them when it is destroyed.
class [[gnu::visibility("hidden")]] Buffer {
 public:
  virtual ~Buffer() = default;

  // Null if the bytes came from the user.
  virtual Memory* memory() const { return nullptr; }
};

// The size of a tensor, or why there can be none with this type and shape.
Result<size_t> ByteSize(DType dtype, const Shape& shape);

// An uninitialised tensor in fresh memory. Strings start empty, and live only on the host.
Result<Tensor> Allocate(const std::shared_ptr<Memory>& memory, DType dtype, const Shape& shape);

// A copy of a host tensor in `memory`.
Result<Tensor> CopyTo(const std::shared_ptr<Memory>& memory, const Tensor& tensor);

// A host tensor in `dtype`. If that is not its own, one of the two is float32 and the other has 16
// bits.
Result<Tensor> StoredAs(DType dtype, const Tensor& tensor);

// Copies all of a host tensor's elements, strings too, to `to`.
void CopyElements(void* to, const Tensor& from);

// These feed ReadCounters().
void CountAllocation(size_t bytes);
void CountCopy(size_t bytes);
void CountTransfer(size_t bytes);

// What the library may do with a tensor and its users may not.
struct [[gnu::visibility("hidden")]] TensorAccess {
  // A writable tensor over `data`, which `buffer` owns.
  static Tensor Wrap(std::shared_ptr<Buffer> buffer, void* data, DeviceType device, DType dtype,
                     const Shape& shape);

  // Whether the elements cannot change any more unless through this very handle.
  static bool Exclusive(const Tensor& tensor);

  static Tensor ReadOnly(Tensor tensor);

  // Some of the elements, from number `first` on, with no copy and no check.
  static Tensor Part(Tensor tensor, int64_t first, const Shape& shape);

  // Whether it is Tensor(), and so has neither elements nor an error.
  static bool Unset(const Tensor& tensor) { return !tensor.ok() && tensor.error_.ok(); }

  // Tensor::Reshaped with no check.
  static void SetShape(Tensor& tensor, const Shape& shape) { tensor.shape_ = shape; }
};

}  // namespace weir

#endif  // WEIR_CORE_MEMORY_H_
