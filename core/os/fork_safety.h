// What lets the child of fork() go on using the library. Only the thread that forked lives on
// there, so no other may be in the middle of changing something that threads share.

#ifndef WEIR_CORE_OS_FORK_SAFETY_H_
#define WEIR_CORE_OS_FORK_SAFETY_H_

#include <cstdint>
#include <mutex>

namespace weir {

// While one lives, fork() on any other thread waits. So it must not last as long as a run.
class NoFork {
 public:
  NoFork() { Enter(); }
  ~NoFork() { Leave(); }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;

  static void Enter();
  static void Leave();
};

// A mutex that no child inherits locked.
template <typename Lockable>
class ForkSafe {
 public:
  void lock() {
    NoFork::Enter();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    NoFork::Leave();
  }

  // These two are for a std::shared_mutex.
  void lock_shared() {
    NoFork::Enter();
    mutex_.lock_shared();
  }
  void unlock_shared() {
    mutex_.unlock_shared();
    NoFork::Leave();
  }

 private:
  Lockable mutex_;
};

using Mutex = ForkSafe<std::mutex>;

// Whether this thread holds such a lock, or is otherwise keeping fork() waiting.
bool HoldsALock();

// One more in a child than in its parent. Whatever knows of other threads keeps the number, and
// forgets them when it has changed.
uint32_t ProcessGeneration();

}  // namespace weir

#endif  // WEIR_CORE_OS_FORK_SAFETY_H_
