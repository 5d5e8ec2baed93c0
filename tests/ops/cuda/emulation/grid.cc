#include "weir/tests/ops/cuda/emulation/grid.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/core/errors.h"

namespace weir::cuda {
namespace {

constexpr size_t kStackBytes = 256 << 10;  // A kernel's parameters may have 32 KiB, and are copied.
constexpr size_t kSharedGuardBytes = 1024;
constexpr char kPoison = '\xff';

// swapcontext makes a system call, which would be most of the time. So it only starts a fiber.
using Place = std::array<void*, 5>;

[[noreturn, gnu::noinline]] void JumpTo(Place& place) { __builtin_longjmp(place.data(), 1); }

[[gnu::noinline]] void Leave(Place& here, absl::FunctionRef<void()> go) {
  if (__builtin_setjmp(here.data()) == 0) go();
}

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
  Place scheduler;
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
  // Makes it ready to run the block's kernel from the start.
  void Reset(Block& block, int index) {
    block_ = &block;
    warp_ = &block.warps[index / kWarpSize];
    lane_ = index % kWarpSize;
    barriers_ = exchanges_ = 0;
    copies_.clear();
    group_ends_.clear();
    awaited_previous_kernel = false;
  }

  void Resume() {
    Leave(block_->scheduler, [&] { std::exchange(started_, true) ? JumpTo(place_) : Start(); });
  }

  bool Barrier(bool predicate) override {
    bool& any = block_->any[barriers_++ % 2];
    any = predicate || (any && !block_->barrier.waiting.empty());
    Meet(block_->barrier);
    return any;
  }

  const char* Exchange(const void* value, int bytes) override {
    char* lanes = warp_->lanes[exchanges_++ % 2].data();
    std::memcpy(lanes + lane_ * kLaneBytes, value, bytes);
    Meet(warp_->meeting);
    return lanes;
  }

  void CopyAsync(void* to, const void* from, int bytes) override {
    std::memset(to, kPoison, bytes);  // The old contents may be gone from now on.
    copies_.push_back({to, from, bytes});
  }

  void CommitCopies() override { group_ends_.push_back(copies_.size()); }

  void AwaitCopies(int pending_groups) override {
    if (std::ssize(group_ends_) <= pending_groups) return;
    for (auto& [to, from, bytes] :
         std::span(copies_).first(group_ends_.end()[-1 - pending_groups])) {
      from != nullptr ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
      bytes = 0;
    }
  }

 private:
  struct Copy {
    void* to;
    const void* from;
    int bytes;
  };

  void Start() {
    static thread_local Fiber* starting;
    starting = this;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = stack_.get(), .ss_size = kStackBytes};
    makecontext(&context, [] { starting->Main(); }, 0);
    setcontext(&context);
  }

  // A barrier does not wait for threads that have ended. An exchange does, in vain.
  [[noreturn]] void Main() {
    for (;;) {
      block_->kernel.run(*this, block_->arguments);
      --block_->barrier.expected;
      block_->ReleaseIfComplete(block_->barrier);
      Yield();
    }
  }

  void Meet(Meeting& meeting) {
    meeting.waiting.push_back(this);
    block_->ReleaseIfComplete(meeting);
    Yield();
  }

  void Yield() {
    Leave(place_, [&] { JumpTo(block_->scheduler); });
  }

  const std::unique_ptr<char[]> stack_ = std::make_unique_for_overwrite<char[]>(kStackBytes);
  bool started_ = false;
  Place place_{};
  Block* block_ = nullptr;
  Warp* warp_ = nullptr;
  int lane_ = 0;
  int barriers_ = 0;
  int exchanges_ = 0;
  std::vector<Copy> copies_;  // One that is done has no bytes left.
  std::vector<size_t> group_ends_;
};

}  // namespace

Status RunGrid(const EmulatedKernel& kernel, const Grid& grid, const void* const* arguments) {
  Block block = {kernel, arguments};
  block.warps.resize(grid.threads / EmulatedThread::kWarpSize, {{EmulatedThread::kWarpSize}});
  std::vector<char> shared(grid.shared_bytes + kSharedGuardBytes);
  static thread_local std::deque<Fiber> all;
  if (std::ssize(all) < grid.threads) all.resize(grid.threads);
  const std::ranges::subrange fibers(all.begin(), all.begin() + grid.threads);
  for (unsigned i = 0; Fiber& fiber : fibers) {
    fiber.thread_index = {i++};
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
      fiber.Reset(block, static_cast<int>(fiber.thread_index.x));
      block.ready.push_back(&fiber);
    }
    if (index % 2 == 0) std::ranges::reverse(block.ready);
    while (!block.ready.empty()) {
      Fiber* next = block.ready.back();
      block.ready.pop_back();
      next->Resume();
    }

    if (block.barrier.expected != 0) {
      all.clear();  // They are in the middle of the kernel.
      return Internal("some threads wait for others in vain");
    }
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
