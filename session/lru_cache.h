#ifndef WEIR_SESSION_LRU_CACHE_H_
#define WEIR_SESSION_LRU_CACHE_H_

#include <cstddef>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "weir/core/errors.h"
#include "weir/core/os/fork_safety.h"

namespace weir {

// Keeps the most recently used values. Any thread may call it. T is a cheap handle.
template <typename T>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // The value for `key`, from `make` if there is none. Errors are not kept. No lock is held during
  // `make`, so a slow miss delays no hit, though two threads may then both make one value.
  template <typename Make>
  Result<T> Get(std::string_view key, const Make& make) {
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = index_.find(key); found != index_.end()) {
        entries_.splice(entries_.begin(), entries_, found->second);
        return found->second->second;
      }
    }
    WEIR_ASSIGN_OR_RETURN(T value, make());
    Entries evicted;  // Destroyed after the lock is released.
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) return found->second->second;
    Entries added;  // So that if memory runs out, the entries and the index still agree.
    added.emplace_front(key, value);
    index_.emplace(added.front().first, added.begin());
    entries_.splice(entries_.begin(), added);
    if (entries_.size() > capacity_) {
      index_.erase(entries_.back().first);
      evicted.splice(evicted.begin(), entries_, std::prev(entries_.end()));
    }
    return value;
  }

 private:
  using Entries = std::list<std::pair<std::string, T>>;

  const size_t capacity_;
  Mutex mutex_;
  Entries entries_;  // The most recent first.
  absl::flat_hash_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace weir

#endif  // WEIR_SESSION_LRU_CACHE_H_
