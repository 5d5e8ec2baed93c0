#include "weir/tests/ops/cuda/emulation/grid.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "weir/core/errors.h"

namespace weir::cuda {
namespace {

constexpr size_t kStackBytes = 64 << 10;
constexpr size_t kSharedGuardBytes = 1024;
constexpr char kPoison = '\xff';

class Fiber;

// Where some threads wait for one another.
struct Meeting {
  int expected = 0;
  std::vector<Fiber*> waiting;
};

struct Warp {
  Meeting meeting;
  // A lane may begin its next exchange while others still read the last, so they alternate.
  alignas(16)
      std::array<std::array<char, EmulatedThread::kWarpSize * EmulatedThread::kLaneBytes>, 2> lanes;
};

struct Block {
  const EmulatedKernel& kernel;
  const void* const* arguments;
  ucontext_t scheduler;
  std::vector<Fiber*> ready;  // The last runs next.
  Meeting barrier;
  std::array<bool, 2> any;  // For the barriers' predicates, which alternate too.
  std::vector<Warp> warps;

  void ReleaseIfComplete(Meeting& meeting) {
    if (std::ssize(meeting.waiting) < meeting.expected) return;
    ready.insert(ready.end(), meeting.waiting.rbegin(), meeting.waiting.rend());
    meeting.waiting.clear();
  }
};

class Fiber final : public EmulatedThread {
 public:
  Fiber(Block& block, int index)
      : block_(block), warp_(block.warps[index / kWarpSize]), lane_(index % kWarpSize) {
    getcontext(&context_);
  }

  // Makes it ready to run the kernel from the start.
  void Reset() {
    context_.uc_stack = {.ss_sp = stack_.get(), .ss_size = kStackBytes};
    context_.uc_link = &block_.scheduler;
    makecontext(&context_, [] { resumed_->Main(); }, 0);
    barriers_ = exchanges_ = 0;
    groups_.assign(1, {});
    awaited_previous_kernel = false;
  }

  void Resume() {
    resumed_ = this;
    swapcontext(&block_.scheduler, &context_);
  }

  bool Barrier(bool predicate) override {
    bool& any = block_.any[barriers_++ % 2];
    any = predicate || (any && !block_.barrier.waiting.empty());
    Meet(block_.barrier);
    return any;
  }

  const char* Exchange(const void* value, int bytes) override {
    char* lanes = warp_.lanes[exchanges_++ % 2].data();
    std::memcpy(lanes + lane_ * kLaneBytes, value, bytes);
    Meet(warp_.meeting);
    return lanes;
  }

  void CopyAsync(void* to, const void* from, int bytes) override {
    std::memset(to, kPoison, bytes);  // The old contents may be gone from now on.
    groups_.back().push_back({to, from, bytes});
  }

  void CommitCopies() override { groups_.emplace_back(); }

  void AwaitCopies(int pending_groups) override {
    for (; std::ssize(groups_) > pending_groups + 1; groups_.pop_front()) {
      for (const auto& [to, from, bytes] : groups_.front()) {
        from != nullptr ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
      }
    }
  }

 private:
  struct Copy {
    void* to;
    const void* from;
    int bytes;
  };

  // A barrier does not wait for threads that have ended. An exchange does, in vain.
  void Main() {
    block_.kernel.run(*this, block_.arguments);
    --block_.barrier.expected;
    block_.ReleaseIfComplete(block_.barrier);
  }

  void Meet(Meeting& meeting) {
    meeting.waiting.push_back(this);
    block_.ReleaseIfComplete(meeting);
    swapcontext(&context_, &block_.scheduler);
  }

  static inline thread_local Fiber* resumed_;

  Block& block_;
  Warp& warp_;
  const int lane_;
  const std::unique_ptr<char[]> stack_ = std::make_unique_for_overwrite<char[]>(kStackBytes);
  ucontext_t context_;
  int barriers_ = 0;
  int exchanges_ = 0;
  std::deque<std::vector<Copy>> groups_;  // The last is still open.
};

}  // namespace

Status RunGrid(const EmulatedKernel& kernel, const Grid& grid, const void* const* arguments) {
  Block block = {kernel, arguments};
  block.warps.resize(grid.threads / EmulatedThread::kWarpSize, {{EmulatedThread::kWarpSize}});
  std::vector<char> shared(grid.shared_bytes + kSharedGuardBytes);
  std::deque<Fiber> fibers;
  for (int i = 0; i < grid.threads; ++i) {
    Fiber& fiber = fibers.emplace_back(block, i);
    fiber.thread_index = {static_cast<unsigned>(i)};
    fiber.block_size = {static_cast<unsigned>(grid.threads), 1, 1};
    fiber.grid_size = {static_cast<unsigned>(grid.blocks_x), static_cast<unsigned>(grid.blocks_y),
                       1};
    fiber.shared_memory = shared.data();
  }

  for (unsigned index = grid.blocks_x * grid.blocks_y; index-- > 0;) {
    std::ranges::fill(shared, kPoison);
    block.barrier.expected = grid.threads;
    for (Fiber& fiber : fibers) {
      fiber.block_index = {index % grid.blocks_x, index / grid.blocks_x};
      fiber.Reset();
      block.ready.push_back(&fiber);
    }
    if (index % 2 == 0) std::ranges::reverse(block.ready);
    while (!block.ready.empty()) {
      Fiber* next = block.ready.back();
      block.ready.pop_back();
      next->Resume();
    }

    if (block.barrier.expected != 0) return Internal("some threads wait for others in vain");
    if (std::count(shared.end() - kSharedGuardBytes, shared.end(), kPoison) != kSharedGuardBytes) {
      return Internal("a kernel wrote past its shared memory");
    }
    if (!std::ranges::all_of(fibers, &Fiber::awaited_previous_kernel)) {
      return Internal("a thread did not call AwaitPreviousKernel");
    }
  }
  return {};
}

}  // namespace weir::cuda
