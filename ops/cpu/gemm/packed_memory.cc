#include "weir/ops/cpu/gemm/packed_memory.h"

#include <sys/mman.h>
#include <algorithm>
#include <mutex>
#include <new>
#include <span>
#include <utility>

#include "weir/core/errors.h"
#include "weir/core/os/fork_safety.h"
#include "weir/ops/cpu/simd/cut.h"

namespace weir::cpu {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSlabBytes = 16 << 20;     // The system supplies only the part that is touched.
constexpr int64_t kLargestShared = 2 << 20;  // More has huge pages of its own.
constexpr int64_t kFewBytes =
    4 << 20;  // For less in all, one huge page would be too great a waste.

class Slabs final : public Memory {
 public:
  DeviceType type() const override { return kCpu; }
  size_t alignment() const override { return kCacheLine; }

  void* Allocate(size_t bytes) override {
    const int64_t size = RoundedUp(static_cast<int64_t>(bytes), kCacheLine) + kCacheLine;
    const std::scoped_lock lock(mutex_);
    const bool shares = in_use_ >= kFewBytes && size < kLargestShared;
    Slab* slab = shares && open_ != nullptr && open_->used + size <= kSlabBytes
                     ? open_
                     : NewSlab(shares ? kSlabBytes : kCacheLine + size);
    if (slab == nullptr) return nullptr;
    if (shares) open_ = slab;
    std::byte* block =
        reinterpret_cast<std::byte*>(slab) + std::exchange(slab->used, slab->used + size);
    new (block) Head{slab, size};
    ++slab->blocks;
    in_use_ += size;
    return block + kCacheLine;
  }

  // The pages that `data` needs and a few more, unless that has been asked before.
  std::span<std::byte> PagesToSupply(void* data, int64_t together) {
    const auto [slab, size] = HeadOf(data);
    auto* const start = reinterpret_cast<std::byte*>(slab);
    const int64_t end = static_cast<std::byte*>(data) - kCacheLine + size - start;
    const std::scoped_lock lock(mutex_);
    if (slab != open_ || end <= slab->supplied) return {};
    const int64_t first =
        std::exchange(slab->supplied, std::min(RoundedUp(end, together * kHugePage), kSlabBytes));
    return {start + first, start + slab->supplied};
  }

  void Free(void* data) override {
    const auto [slab, size] = HeadOf(data);
    const std::scoped_lock lock(mutex_);
    in_use_ -= size;
    if (--slab->blocks != 0) return;
    if (slab == open_) open_ = nullptr;
    HostMemory()->Free(slab);
  }

  Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    return HostMemory()->CopyFromHost(to, from, bytes);
  }
  Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return HostMemory()->CopyToHost(to, from, bytes);
  }

 private:
  // Each has the first line of what it describes.
  struct Slab {
    int64_t used = kCacheLine;
    int64_t blocks = 0;
    int64_t supplied = 0;
  };
  struct Head {
    Slab* slab;
    int64_t size;
  };

  static Head HeadOf(void* data) {
    return *std::launder(reinterpret_cast<Head*>(static_cast<std::byte*>(data) - kCacheLine));
  }

  static Slab* NewSlab(int64_t bytes) {
    void* data = HostMemory()->Allocate(bytes);
    return data == nullptr ? nullptr : new (data) Slab;
  }

  Mutex mutex_;
  Slab* open_ = nullptr;
  int64_t in_use_ = 0;
};

}  // namespace

Result<Tensor> AllocatePacked(int64_t bytes, ThreadPool& pool) {
  static const auto* const slabs = new std::shared_ptr<Slabs>(std::make_shared<Slabs>());
  WEIR_ASSIGN_OR_RETURN(Tensor packed, Allocate(*slabs, kUInt8, {bytes}));
  // Clearing a page takes longer than filling it, and would keep all threads but one waiting.
  constexpr int kPopulateWrite = 23;  // Old C libraries lack its name, and old kernels refuse it.
  const std::span<std::byte> pages =
      (*slabs)->PagesToSupply(packed.mutable_data(), std::min(pool.threads(), 4));
  pool.ParallelFor(static_cast<int>(pages.size() / kHugePage),
                   [&](int i) { madvise(&pages[i * kHugePage], kHugePage, kPopulateWrite); });
  return packed;
}

}  // namespace weir::cpu
