#include "weir/core/os/thread_pool.h"

#include <chrono>
#include <exception>
#include <map>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/debugging/leak_check.h"
#include "weir/core/cores/rehearsal.h"
#include "weir/core/intrinsics/processor.h"
#include "weir/core/os/float_mode.h"
#include "weir/core/os/fork_safety.h"
#include "weir/core/os/machine.h"

namespace weir {
namespace {

// Waking a thread takes about as long as a small layer, so workers spin through the gaps in a run.
constexpr std::chrono::microseconds kSpinTime(500);
constexpr int kSpinsPerCheck = 64;

// A worker that has no core looks again after this long. Each look interrupts a caller for some
// microseconds, and callers would pay more than that to wake it.
constexpr std::chrono::milliseconds kRestTime(2);

constinit thread_local bool in_task = false;

constinit Mutex pools_mutex;

// All pools share the process's cores, and so do the callers that found a pool busy and are running
// their loops alone. A single caller writes neither number.
alignas(64) constinit std::atomic<int> process_cores = 1;
constinit std::atomic<int> lone_callers = 0;

// Whether lone callers have left a core for this lane's worker. One that took turns on a core would
// keep a whole loop waiting for the task that it had claimed. The last lanes give way first.
bool HasCore(int lane, int threads) {
  const int cores = std::max(process_cores.load(std::memory_order_relaxed), threads);
  return lane + lone_callers.load(std::memory_order_relaxed) < cores;
}

// The first exception that a loop's tasks throw, kept for the loop's caller.
class FirstException {
 public:
  void Keep() {
    if (!taken_.test_and_set()) exception_ = std::current_exception();
  }
  void Rethrow() const {
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  std::atomic_flag taken_;
  std::exception_ptr exception_;
};

}  // namespace

std::shared_ptr<ThreadPool> ThreadPool::Shared(int threads) {
  const std::scoped_lock lock(pools_mutex);
  static auto* const pools = new std::map<int, std::weak_ptr<ThreadPool>>;
  std::weak_ptr<ThreadPool>& known = (*pools)[threads];
  std::shared_ptr<ThreadPool> pool = known.lock();
  if (pool == nullptr) known = pool = std::make_shared<ThreadPool>(threads);
  return pool;
}

ThreadPool::ThreadPool(int threads) : lanes_(std::max(threads, 1)) { StartWorkers(); }

ThreadPool::~ThreadPool() {
  if (generation_ != ProcessGeneration()) {
    ForgetWorkers();
    return;
  }
  stopping_ = true;
  ++loop_;
  loop_.notify_all();
  for (std::thread& worker : *workers_) worker.join();
}

void ThreadPool::StartWorkers() {
  const NoFork no_fork;
  const StandardFloatMode inherited_by_workers;
  workers_ = std::make_unique<Workers>();
  if (threads() > 1) process_cores = UsableCores();
  for (int lane = 1; lane < threads(); ++lane) {
    try {
      workers_->emplace_back([this, lane, seen = loop_.load()] { Work(lane, seen); });
    } catch (const std::exception&) {
      break;  // The system allows no more. Others drain the lanes that have no thread.
    }
  }
  generation_.store(ProcessGeneration(), std::memory_order_release);
}

// The fork may have come in the middle of a loop, whose caller is gone too.
void ThreadPool::RestartInChild() {
  const std::scoped_lock lock(pools_mutex);
  if (generation_ == ProcessGeneration()) return;
  for (Lane& lane : lanes_) lane.range = 0;
  busy_ = false;
  lone_callers = 0;
  ForgetWorkers();
  StartWorkers();
}

// In a child the handles of the parent's threads can be neither joined nor detached.
void ThreadPool::ForgetWorkers() { absl::IgnoreLeak(workers_.release()); }

bool ThreadPool::InTask() { return in_task; }

void ThreadPool::ParallelFor(int count, absl::FunctionRef<void(int)> task) {
  if (generation_.load(std::memory_order_acquire) != ProcessGeneration()) RestartInChild();
  const bool nested = std::exchange(in_task, true);
  const bool shared = count > 1 && !workers_->empty() && !nested;
  if (Rehearsal* rehearsal = shared ? Rehearsal::Current() : nullptr) {
    const absl::Cleanup leave = [] { in_task = false; };
    return rehearsal->RunLoop(count, threads(), task);
  }
  if (!shared || busy_.exchange(true, std::memory_order_acquire)) {
    if (shared) lone_callers.fetch_add(1, std::memory_order_relaxed);
    const absl::Cleanup leave = [&] {
      if (shared) lone_callers.fetch_sub(1, std::memory_order_relaxed);
      in_task = nested;
    };
    for (int i = 0; i < count; ++i) task(i);
    return;
  }

  // A task that copies strings, or words an error, may run out of memory.
  FirstException thrown;
  const auto catching = [&](int i) {
    try {
      task(i);
    } catch (...) {
      thrown.Keep();
    }
  };
  const absl::FunctionRef<void(int)> shared_task = catching;
  task_ = &shared_task;
  float_mode_ = processor::FloatMode();
  unfinished_.store(count, std::memory_order_relaxed);
  const auto lanes = static_cast<uint64_t>(std::min(count, threads()));
  for (uint64_t lane = 0; lane < lanes; ++lane) {
    const uint64_t begin = count * lane / lanes;
    const uint64_t end = count * (lane + 1) / lanes;
    lanes_[lane].range.store(end << 32 | begin, std::memory_order_release);
  }
  ++loop_;
  loop_.notify_all();

  Drain(0);
  for (int spins = 1; unfinished_.load(std::memory_order_acquire) != 0; ++spins) {
    processor::Pause();
    // The task may be on a thread that is waiting for this very core.
    if (spins % (64 * kSpinsPerCheck) == 0) std::this_thread::yield();
  }
  busy_.store(false, std::memory_order_release);
  in_task = false;
  thrown.Rethrow();
}

// A late worker may claim a task of a later loop than the one that woke it. That is harmless: a
// loop cannot end while a claimed task is unfinished, so `task_` is always the claimed task's own.
void ThreadPool::Drain(int first_lane) {
  for (int i = 0; i < threads(); ++i) {
    std::atomic<uint64_t>& range = lanes_[(first_lane + i) % threads()].range;
    uint64_t seen = range.load(std::memory_order_relaxed);
    while (static_cast<uint32_t>(seen) < seen >> 32) {
      if (!range.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire)) continue;
      if (processor::FloatMode() != float_mode_) processor::SetFloatMode(float_mode_);
      (*task_)(static_cast<int>(static_cast<uint32_t>(seen++)));
      unfinished_.fetch_sub(1, std::memory_order_release);
    }
  }
}

uint32_t ThreadPool::AwaitLoopAfter(uint32_t seen) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < kSpinsPerCheck; ++i) {
      if (const uint32_t loop = loop_.load(std::memory_order_acquire); loop != seen) return loop;
      processor::Pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  loop_.wait(seen);
  return loop_.load();
}

void ThreadPool::Work(int lane, uint32_t seen) {
  in_task = true;
  for (uint32_t loop = AwaitLoopAfter(seen); !stopping_; loop = AwaitLoopAfter(loop)) {
    while (!HasCore(lane, threads()) && !stopping_) std::this_thread::sleep_for(kRestTime);
    Drain(lane);
  }
}

}  // namespace weir
