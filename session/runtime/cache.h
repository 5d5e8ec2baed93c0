// A session's bindings and prepared kernels, under one bound in bytes.

#ifndef WEIR_SESSION_RUNTIME_CACHE_H_
#define WEIR_SESSION_RUNTIME_CACHE_H_

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "weir/core/budget.h"
#include "weir/core/errors.h"

namespace weir {

// It keeps the entries that somebody is using, and besides those the most recently used, up to its
// capacity. Each is charged to the current budget. Any thread may call it.
class Cache final : public Reclaimable {
 public:
  class Shelf;

  explicit Cache(size_t capacity) : capacity_(capacity) {}

  size_t capacity() const { return capacity_; }

  void Reclaim() override { Trim(0); }

 private:
  struct Entry;
  using Entries = std::list<Entry>;
  using Order = std::list<Entries::iterator>;

  struct Entry {
    Shelf* shelf;
    Order::iterator place;  // In its shelf's order.
    std::string key;
    std::shared_ptr<const void> value;
    size_t bytes;
    Charge charge;
  };

  void Trim(size_t keep);
  Entries TakeUnused(size_t keep);

  // For a caller that holds the mutex. What is removed is destroyed once that is released.
  void Touch(Entries::iterator entry);
  void Remove(Entries::iterator entry, Entries& removed);

  const size_t capacity_;
  Mutex mutex_;
  Entries entries_;  // The most recent first.
  size_t bytes_ = 0;
  size_t bytes_since_trim_ = 0;
};

// The entries of one owner, which all have one type and go when it does. It has about `most` of
// them at most, so that a small plan does not fill the cache.
class Cache::Shelf {
 public:
  Shelf(Cache& cache, size_t most) : cache_(cache), most_(most) {}
  ~Shelf();
  Shelf(const Shelf&) = delete;
  Shelf& operator=(const Shelf&) = delete;

  // The value for `key`, or else the Result<T> of `make`. T has its size in a field `bytes`. Errors
  // are not kept. No lock is held during `make`, so two threads may both make one value.
  template <typename T, typename Make>
  Result<std::shared_ptr<const T>> Get(std::string_view key, const Make& make) {
    std::shared_ptr<const void> value = Find(key);
    if (value == nullptr) {
      WEIR_ASSIGN_OR_RETURN(T made, make());
      const size_t bytes = sizeof(T) + made.bytes;
      WEIR_ASSIGN_OR_RETURN(value, Add(key, std::make_shared<const T>(std::move(made)), bytes));
    }
    return std::static_pointer_cast<const T>(std::move(value));
  }

 private:
  friend class Cache;

  std::shared_ptr<const void> Find(std::string_view key);
  Result<std::shared_ptr<const void>> Add(std::string_view key, std::shared_ptr<const void> value,
                                          size_t bytes);

  Cache& cache_;
  const size_t most_;
  // These two are under the cache's mutex.
  absl::flat_hash_map<std::string_view, Entries::iterator> index_;
  Order order_;  // The most recent first.
};

}  // namespace weir

#endif  // WEIR_SESSION_RUNTIME_CACHE_H_
