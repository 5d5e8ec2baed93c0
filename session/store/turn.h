// The right to write to a store. One run has it at a time, from its start to its end.

#ifndef WEIR_SESSION_STORE_TURN_H_
#define WEIR_SESSION_STORE_TURN_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "weir/core/os/fork_safety.h"
#include "weir/core/status.h"

namespace weir {

class Turn;

// Those who have a store's turn or wait for it.
class Writers {
 public:
  // Whether the work on this thread is part of what has the turn, as a user's op in a run is.
  bool IncludeThisThread() const;

 private:
  friend class Turn;

  Mutex mutex_;
  std::vector<const Turn*> line_;  // The first has the turn.
  uint32_t generation_ = 0;        // Of the process whose threads those are.
  std::atomic<uint32_t> departures_ = 0;
};

class Turn {
 public:
  // While it lives, this thread works under the Innermost() of another, whose task it runs.
  class Borrowed {
   public:
    explicit Borrowed(const Turn* turn);
    ~Borrowed();
    Borrowed(const Borrowed&) = delete;
    Borrowed& operator=(const Borrowed&) = delete;

   private:
    const Turn* const own_;
  };

  // The latest that this thread has taken and still has, or null.
  static const Turn* Innermost();

  Turn() = default;
  ~Turn() {
    if (writers_ != nullptr) Release();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  // Waits for those who came before. It fails if a CancelScope ends the wait, or if it would be
  // waiting for itself.
  Status Take(Writers& writers);

 private:
  friend class Writers;

  void Release();

  Writers* writers_ = nullptr;
  const Turn* outer_ = nullptr;
};

}  // namespace weir

#endif  // WEIR_SESSION_STORE_TURN_H_
