#ifndef WEIR_CORE_BUFFER_POOL_H_
#define WEIR_CORE_BUFFER_POOL_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "weir/core/budget.h"
#include "weir/core/memory.h"

namespace weir {

// Recycles the buffers of fetches and of values whose sizes change from run to run. A fresh buffer
// costs a page fault every 4 KiB on the host, and a stall of the whole device on a GPU.
//
// A buffer serves any tensor that fills half of it, and a new one replaces an idle one whose work
// it can do. So sizes that creep upwards, as a decoder's do, leave no trail of buffers behind.
class BufferPool final : public Reclaimable, public std::enable_shared_from_this<BufferPool> {
 public:
  // Keeps up to `capacity` bytes of idle buffers. They stay charged to the budget that made them.
  BufferPool(std::shared_ptr<Memory> memory, size_t capacity);
  ~BufferPool() override;

  // An uninitialised tensor. It may outlive the pool.
  Result<Tensor> Allocate(DType dtype, const Shape& shape);

  void Reclaim() override;

 private:
  class PooledBuffer;

  struct Block {
    void* data = nullptr;
    size_t bytes = 0;
    Charge charge;
  };

  // These two give a block with no data if they have none.
  Block TakeIdle(size_t bytes);
  Block NewBlock(size_t bytes);

  Block Remove(std::vector<Block>::iterator block);
  void Recycle(Block block);
  void Shrink(size_t capacity);

  const std::shared_ptr<Memory> memory_;
  const size_t capacity_;
  Mutex mutex_;
  std::vector<Block> idle_;  // Oldest first.
  size_t idle_bytes_ = 0;
};

}  // namespace weir

#endif  // WEIR_CORE_BUFFER_POOL_H_
