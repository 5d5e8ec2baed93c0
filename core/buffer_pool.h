#ifndef WEIR_CORE_BUFFER_POOL_H_
#define WEIR_CORE_BUFFER_POOL_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "weir/core/memory.h"

namespace weir {

// Recycles the buffers of fetches and of values whose sizes change from run to run. A fresh buffer
// costs a page fault every 4 KiB on the host, and a stall of the whole device on a GPU.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  // Keeps up to `capacity` bytes of idle buffers.
  BufferPool(std::shared_ptr<Memory> memory, size_t capacity);
  ~BufferPool();

  // An uninitialised tensor. It may outlive the pool.
  Result<Tensor> Allocate(DType dtype, const Shape& shape);

 private:
  class PooledBuffer;

  struct Block {
    void* data;
    size_t bytes;
  };

  void* TakeIdle(size_t bytes);
  void Recycle(Block block);
  void Shrink(size_t capacity);

  const std::shared_ptr<Memory> memory_;
  const size_t capacity_;
  std::mutex mutex_;
  std::vector<Block> idle_;  // Oldest first.
  size_t idle_bytes_ = 0;
};

}  // namespace weir

#endif  // WEIR_CORE_BUFFER_POOL_H_
