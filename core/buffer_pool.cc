#include "weir/core/buffer_pool.h"

#include <algorithm>
#include <bit>

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/poison.h"

namespace weir {
namespace {

// Bounds the search for a block.
constexpr size_t kMaxIdleBlocks = 512;

// Four sizes to each power of two, so that near sizes share blocks and at most a fifth is wasted.
size_t SizeClass(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 4, 256);
  return std::max<size_t>((bytes + step - 1) / step, 1) * step;
}

}  // namespace

class BufferPool::PooledBuffer final : public Buffer {
 public:
  PooledBuffer(BufferPool& pool, size_t bytes, Charge charge)
      : pool_(pool.weak_from_this()),
        memory_(pool.memory_),
        block_{pool.TakeIdle(bytes), bytes},
        charge_(std::move(charge)) {
    if (block_.data != nullptr) return;
    block_.data = memory_->Allocate(bytes);
    if (block_.data != nullptr) CountAllocation(bytes);
  }

  ~PooledBuffer() override {
    if (block_.data == nullptr) return;
    if (const std::shared_ptr<BufferPool> pool = pool_.lock()) {
      pool->Recycle(block_);
    } else {
      memory_->Free(block_.data);
    }
  }

  Memory* memory() const override { return memory_.get(); }
  void* data() const { return block_.data; }  // Null if memory has run out.

 private:
  std::weak_ptr<BufferPool> pool_;
  std::shared_ptr<Memory> memory_;
  Block block_;
  Charge charge_;
};

BufferPool::BufferPool(std::shared_ptr<Memory> memory, size_t capacity)
    : memory_(std::move(memory)), capacity_(capacity) {
  idle_.reserve(kMaxIdleBlocks + 1);  // Destructors add to it, so it must not have to grow.
}

BufferPool::~BufferPool() { Shrink(0); }

Result<Tensor> BufferPool::Allocate(DType dtype, const Shape& shape) {
  if (dtype == kString) return weir::Allocate(memory_, dtype, shape);
  WEIR_ASSIGN_OR_RETURN(const size_t needed, ByteSize(dtype, shape));
  const size_t bytes = SizeClass(needed);
  if (Result<Charge> charge = Charge::ForTensor(bytes, memory_->type()); charge.ok()) {
    auto buffer = std::make_shared<PooledBuffer>(*this, bytes, std::move(*charge));
    if (void* data = buffer->data()) {
      if (memory_->type() == kCpu) {
        Poison(data, bytes);
        Unpoison(data, needed);
      }
      return TensorAccess::Wrap(std::move(buffer), data, memory_->type(), dtype, shape);
    }
  }
  // Give the idle memory back, and ask for no more than is needed.
  const std::scoped_lock lock(mutex_);
  Shrink(0);
  return weir::Allocate(memory_, dtype, shape);
}

void* BufferPool::TakeIdle(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  // The newest block is the likeliest to be in cache.
  const auto found = std::ranges::find(idle_.rbegin(), idle_.rend(), bytes, &Block::bytes);
  if (found == idle_.rend()) return nullptr;
  void* data = found->data;
  idle_.erase(std::next(found).base());
  idle_bytes_ -= bytes;
  return data;
}

void BufferPool::Recycle(Block block) {
  if (block.bytes > capacity_) return memory_->Free(block.data);
  if (memory_->type() == kCpu) Poison(block.data, block.bytes);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(block);
  idle_bytes_ += block.bytes;
  Shrink(capacity_);
}

void BufferPool::Shrink(size_t capacity) {
  while (idle_bytes_ > capacity || idle_.size() > kMaxIdleBlocks) {
    memory_->Free(idle_.front().data);
    idle_bytes_ -= idle_.front().bytes;
    idle_.erase(idle_.begin());
  }
}

}  // namespace weir
