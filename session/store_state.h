// The inside of a store.

#ifndef WEIR_SESSION_STORE_STATE_H_
#define WEIR_SESSION_STORE_STATE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "weir/core/fork_safety.h"
#include "weir/session/store.h"
#include "weir/session/turn.h"

namespace weir {

// Serves threads in the order in which they come. A training loop gives the store up only for an
// instant, so with a std::mutex a reader might never get it.
class FairMutex {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<uint32_t> next_ticket_ = 0;
  std::atomic<uint32_t> serving_ = 0;
};

// Entries are never removed, so plans keep their addresses.
class StoreState {
 public:
  using Counter = std::shared_ptr<std::atomic<uint64_t>>;
  using Lock = ForkSafe<FairMutex>;

  static StoreState& Of(const VariableStore& store) { return *store.state_; }

  // These two lock the store, and make the entry if there is none.
  Tensor* CellOf(std::string_view variable);
  Counter CounterOf(std::string_view node);

  // For a caller that holds the mutex.
  const Counter& LockedCounterOf(std::string_view node);

  // Whoever gives a variable another value must have the turn, and takes it before the mutex.
  Writers writers;
  Lock mutex;  // It guards the rest.
  // Tensor() until a variable is initialised. A run that holds the mutex may write to a value that
  // is writable and that nobody shares, and so only read-only copies leave the store.
  std::map<std::string, Tensor, std::less<>> cells;
  std::map<std::string, Counter, std::less<>> counters;  // See Problem::counter.
};

}  // namespace weir

#endif  // WEIR_SESSION_STORE_STATE_H_
