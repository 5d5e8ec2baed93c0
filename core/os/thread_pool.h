#ifndef WEIR_CORE_OS_THREAD_POOL_H_
#define WEIR_CORE_OS_THREAD_POOL_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace weir {

// The threads that oneDNN and Weir's own kernels share. Workers spin briefly and then sleep. In the
// child of a fork, the first loop starts new ones.
class ThreadPool {
 public:
  // The one pool of this size, which lives for as long as somebody keeps it.
  static std::shared_ptr<ThreadPool> Shared(int threads);

  // The caller counts as one of `threads`, so a pool of one starts none.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(lanes_.size()); }

  // Whether the calling thread is inside a task.
  static bool InTask();

  // Runs task(0) to task(count - 1) and returns when all have finished. The tasks may run in any
  // order and even all on the caller, so none may wait for another. They run with the caller's
  // floating-point mode. This never allocates, and never waits behind another caller's tasks.
  void ParallelFor(int count, absl::FunctionRef<void(int)> task);

 private:
  // One thread's share of the tasks: the next in the low half and the end in the high half. The
  // same thread gets the same share of each loop, whose data is then still in its cache.
  struct alignas(64) Lane {
    std::atomic<uint64_t> range;
  };

  using Workers = std::vector<std::thread>;

  void StartWorkers();
  void RestartInChild();
  void ForgetWorkers();
  void Work(int lane, uint32_t seen);
  void Drain(int first_lane);
  uint32_t AwaitLoopAfter(uint32_t seen);

  std::vector<Lane> lanes_;
  std::unique_ptr<Workers> workers_;
  std::atomic<uint32_t> generation_ = 0;  // Of the process that has the workers.

  // The current loop. Only a thread that has claimed one of its tasks reads the two plain fields.
  alignas(64) std::atomic<uint32_t> loop_ = 0;
  std::atomic<bool> stopping_ = false;
  const absl::FunctionRef<void(int)>* task_ = nullptr;
  uint32_t float_mode_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<bool> busy_ = false;
};

// A division of [0, size) into near-equal ranges. A kernel fixes one when it is prepared, so that
// its results do not depend on which threads happen to be idle.
class WorkSplit {
 public:
  WorkSplit() = default;

  // At most one range for each thread, and none under `grain` unless it is the only one.
  WorkSplit(const ThreadPool& pool, int64_t size, int64_t grain)
      : size_(size),
        parts_(static_cast<int>(
            std::clamp<int64_t>(size / std::max<int64_t>(grain, 1), 1, pool.threads()))) {}

  int64_t size() const { return size_; }
  int parts() const { return parts_; }
  int64_t begin(int part) const { return size_ * part / parts_; }
  int64_t end(int part) const { return begin(part + 1); }

  // Calls body(part, begin, end) for each range, inline if there is only one.
  template <typename Body>
  void Run(ThreadPool& pool, const Body& body) const {
    if (parts_ == 1) return body(0, int64_t{0}, size_);
    pool.ParallelFor(parts_, [&](int part) { body(part, begin(part), end(part)); });
  }

 private:
  int64_t size_ = 0;
  int parts_ = 1;
};

}  // namespace weir

#endif  // WEIR_CORE_OS_THREAD_POOL_H_
