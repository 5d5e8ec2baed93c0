// The inside of a store.

#ifndef WEIR_SESSION_STORE_STORE_STATE_H_
#define WEIR_SESSION_STORE_STORE_STATE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>

#include "weir/core/os/fork_safety.h"
#include "weir/core/resource.h"
#include "weir/session/store.h"
#include "weir/session/store/turn.h"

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

// A TensorFlow variable's container is part of its name, as VariableStore shows only names.
struct VariableCell final : Resource {
  static constexpr std::string_view kKind = "variable";
  // Tensor() until it is initialised. A run that holds the mutex may write to a value that is
  // writable and that nobody shares, and so only read-only copies leave the store.
  Tensor value;
};

// Resources are made as they are asked for and never removed, so plans keep their addresses.
class [[gnu::visibility("hidden")]] StoreState {
 public:
  using Lock = ForkSafe<FairMutex>;

  static StoreState& Of(const VariableStore& store) { return *store.state_; }

  // These are for a caller that holds the mutex. A name alone is in the default container.
  const std::shared_ptr<Resource>& Locked(const ResourceId& id);
  template <typename T>
  T& Locked(std::string_view name) {
    return static_cast<T&>(*Locked(ResourceId::Of<T>(name)));
  }
  template <typename T>
  std::map<std::string_view, T*> All() const {
    std::map<std::string_view, T*> all;
    for (const auto& [key, resource] : resources_) {
      const auto& [kind, container, name] = key;
      if (kind == T::kKind && container.empty()) all[name] = static_cast<T*>(resource.get());
    }
    return all;
  }
  const Tensor* ValueOf(std::string_view variable) const;  // Null if it has none.

  // What each table holds that has been filled. It takes the mutex itself.
  Result<std::map<std::string, StoredTable::Contents>> SnapshotTables();

  // Whoever gives a variable another value must have the turn, and takes it before the mutex.
  Writers writers;
  Lock mutex;  // It guards the table, and the variables' values.

 private:
  using Key = std::tuple<std::string, std::string, std::string>;  // Kind, container and name.

  std::map<Key, std::shared_ptr<Resource>> resources_;
};

}  // namespace weir

#endif  // WEIR_SESSION_STORE_STORE_STATE_H_
