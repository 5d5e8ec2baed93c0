#include "weir/core/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <mutex>

#include "weir/core/errors.h"
#include "weir/core/os/poison.h"

namespace weir {
namespace {

// Bounds the search for a block.
constexpr size_t kMaxIdleBlocks = 512;

// Four sizes to each power of two, so that near sizes share blocks and at most a fifth is wasted.
size_t SizeClass(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 4, 256);
  return std::max<size_t>((bytes + step - 1) / step, 1) * step;
}

bool Serves(size_t block_bytes, size_t bytes) {
  return bytes <= block_bytes && block_bytes <= 2 * bytes;
}

}  // namespace

class BufferPool::PooledBuffer final : public Buffer {
 public:
  PooledBuffer(BufferPool& pool, size_t bytes)
      : pool_(pool.weak_from_this()), memory_(pool.memory_), block_(pool.TakeIdle(bytes)) {
    if (block_.data == nullptr) block_ = pool.NewBlock(bytes);
  }

  ~PooledBuffer() override {
    if (block_.data == nullptr) return;
    if (const std::shared_ptr<BufferPool> pool = pool_.lock()) {
      pool->Recycle(std::move(block_));
    } else {
      memory_->Free(block_.data);
    }
  }

  Memory* memory() const override { return memory_.get(); }
  const Block& block() const { return block_; }

 private:
  std::weak_ptr<BufferPool> pool_;
  std::shared_ptr<Memory> memory_;
  Block block_;
};

BufferPool::BufferPool(std::shared_ptr<Memory> memory, size_t capacity)
    : memory_(std::move(memory)), capacity_(capacity) {
  idle_.reserve(kMaxIdleBlocks + 1);  // Destructors add to it, so it must not have to grow.
}

BufferPool::~BufferPool() { Shrink(0); }

Result<Tensor> BufferPool::Allocate(DType dtype, const Shape& shape) {
  if (dtype == kString) return weir::Allocate(memory_, dtype, shape);
  WEIR_ASSIGN_OR_RETURN(const size_t needed, ByteSize(dtype, shape));
  auto buffer = std::make_shared<PooledBuffer>(*this, SizeClass(needed));
  void* const data = buffer->block().data;
  if (data == nullptr) {
    // Give the idle memory back, and ask for no more than is needed.
    Reclaim();
    return weir::Allocate(memory_, dtype, shape);
  }
  if (memory_->type() == kCpu) {
    Poison(data, buffer->block().bytes);
    Unpoison(data, needed);
  }
  return TensorAccess::Wrap(std::move(buffer), data, memory_->type(), dtype, shape);
}

void BufferPool::Reclaim() {
  const std::scoped_lock lock(mutex_);
  Shrink(0);
}

// The smallest that will do. Of those the host takes the newest, which is the likeliest to be in
// cache. A GPU takes the lowest, so that a run's addresses repeat in whatever order they came back.
BufferPool::Block BufferPool::TakeIdle(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto none = idle_.end();
  const bool on_host = memory_->type() == kCpu;
  auto best = none, outgrown = none;
  const auto beats_best = [&](const Block& block) {
    if (best == none || block.bytes < best->bytes) return true;
    return !on_host && block.bytes == best->bytes && std::less()(block.data, best->data);
  };
  for (auto block = idle_.end(); block != idle_.begin();) {
    --block;
    if (on_host && block->bytes == bytes) return Remove(block);
    if (Serves(block->bytes, bytes) && beats_best(*block)) best = block;
    if (Serves(bytes, block->bytes)) outgrown = block;
  }
  if (best != none) return Remove(best);
  if (outgrown != none) memory_->Free(Remove(outgrown).data);
  return {};
}

BufferPool::Block BufferPool::NewBlock(size_t bytes) {
  Result<Charge> charge = Charge::ForTensor(bytes, memory_->type());
  void* const data = charge.ok() ? memory_->Allocate(bytes) : nullptr;
  if (data == nullptr) return {};
  CountAllocation(bytes);
  return {data, bytes, std::move(*charge)};
}

BufferPool::Block BufferPool::Remove(std::vector<Block>::iterator block) {
  Block removed = std::move(*block);
  idle_.erase(block);
  idle_bytes_ -= removed.bytes;
  return removed;
}

void BufferPool::Recycle(Block block) {
  if (block.bytes > capacity_) return memory_->Free(block.data);
  if (memory_->type() == kCpu) Poison(block.data, block.bytes);
  const std::scoped_lock lock(mutex_);
  idle_bytes_ += block.bytes;
  idle_.push_back(std::move(block));
  Shrink(capacity_);
}

void BufferPool::Shrink(size_t capacity) {
  while (idle_bytes_ > capacity || idle_.size() > kMaxIdleBlocks) {
    memory_->Free(Remove(idle_.begin()).data);
  }
}

}  // namespace weir
