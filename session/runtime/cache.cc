#include "weir/session/runtime/cache.h"

#include <algorithm>
#include <mutex>

namespace weir {

// Destroying a binding lets go of its kernels, which the next round then finds unused.
void Cache::Trim(size_t keep) {
  while (!TakeUnused(keep).empty()) {
  }
}

Cache::Entries Cache::TakeUnused(size_t keep) {
  Entries unused;
  const std::scoped_lock lock(mutex_);
  bytes_since_trim_ = 0;
  size_t newer = bytes_;
  for (auto passed = entries_.end(); newer > keep;) {
    const auto oldest = std::prev(passed);
    newer -= oldest->bytes;
    if (oldest->value.use_count() > 1) {
      passed = oldest;
    } else {
      Remove(oldest, unused);
    }
  }
  return unused;
}

void Cache::Touch(Entries::iterator entry) {
  Order& order = entry->shelf->order_;
  order.splice(order.begin(), order, entry->place);
  entries_.splice(entries_.begin(), entries_, entry);
}

void Cache::Remove(Entries::iterator entry, Entries& removed) {
  bytes_ -= entry->bytes;
  entry->shelf->index_.erase(entry->key);
  entry->shelf->order_.erase(entry->place);
  removed.splice(removed.end(), entries_, entry);
}

Cache::Shelf::~Shelf() {
  Entries own;
  const std::scoped_lock lock(cache_.mutex_);
  while (!order_.empty()) cache_.Remove(order_.front(), own);
}

std::shared_ptr<const void> Cache::Shelf::Find(std::string_view key) {
  const std::scoped_lock lock(cache_.mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  cache_.Touch(found->second);
  return found->second->value;
}

Result<std::shared_ptr<const void>> Cache::Shelf::Add(std::string_view key,
                                                      std::shared_ptr<const void> value,
                                                      size_t bytes) {
  bytes += sizeof(Entry) + key.size();
  WEIR_ASSIGN_OR_RETURN(Charge charge, Charge::For(bytes));
  // These are made apart, so that if memory runs out the lists and the index still agree.
  Entries added, removed;
  Order place(1);
  added.push_back({this, place.begin(), std::string(key), value, bytes, std::move(charge)});
  place.front() = added.begin();
  {
    const std::scoped_lock lock(cache_.mutex_);
    const auto [known, is_new] = index_.emplace(added.front().key, added.begin());
    if (!is_new) return known->second->value;
    order_.splice(order_.begin(), place);
    cache_.entries_.splice(cache_.entries_.begin(), added);
    cache_.bytes_ += bytes;
    cache_.bytes_since_trim_ += bytes;
    // Looking at two for each one that is added makes up for those that are in use.
    for (int look = 0; look < 2 && order_.size() > most_; ++look) {
      if (order_.back()->value.use_count() > 1) {
        cache_.Touch(order_.back());
      } else {
        cache_.Remove(order_.back(), removed);
      }
    }
    // A trim passes over every old entry that is in use, so it waits until that is worth it.
    if (cache_.bytes_since_trim_ < std::max(cache_.capacity_, cache_.bytes_) / 8) return value;
  }
  removed.clear();
  cache_.Trim(cache_.capacity_);
  return value;
}

}  // namespace weir
