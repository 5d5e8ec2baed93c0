#include "weir/session/cache.h"

#include <algorithm>
#include <mutex>

namespace weir {

// Destroying a binding lets go of its kernels, which the next round then finds unused.
void Cache::Trim(size_t keep) {
  while (!TakeUnused(keep).empty()) {
  }
}

// They are destroyed once the lock is released.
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
      continue;
    }
    bytes_ -= oldest->bytes;
    oldest->shelf->index_.erase(oldest->key);
    unused.splice(unused.end(), entries_, oldest);
  }
  return unused;
}

Cache::Shelf::~Shelf() {
  Entries own;
  const std::scoped_lock lock(cache_.mutex_);
  for (const auto& [key, entry] : index_) {
    cache_.bytes_ -= entry->bytes;
    own.splice(own.end(), cache_.entries_, entry);
  }
}

std::shared_ptr<const void> Cache::Shelf::Find(std::string_view key) {
  const std::scoped_lock lock(cache_.mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  cache_.entries_.splice(cache_.entries_.begin(), cache_.entries_, found->second);
  return found->second->value;
}

Result<std::shared_ptr<const void>> Cache::Shelf::Add(std::string_view key,
                                                      std::shared_ptr<const void> value,
                                                      size_t bytes) {
  bytes += sizeof(Entry) + key.size();
  WEIR_ASSIGN_OR_RETURN(Charge charge, Charge::For(bytes));
  Entries added;  // So that if memory runs out, the entries and the index still agree.
  added.push_back({this, std::string(key), value, bytes, std::move(charge)});
  {
    const std::scoped_lock lock(cache_.mutex_);
    const auto [known, is_new] = index_.emplace(added.front().key, added.begin());
    if (!is_new) return known->second->value;
    cache_.entries_.splice(cache_.entries_.begin(), added);
    cache_.bytes_ += bytes;
    cache_.bytes_since_trim_ += bytes;
    // A trim passes over every old entry that is in use, so it waits until that is worth it.
    if (cache_.bytes_since_trim_ < std::max(cache_.capacity_, cache_.bytes_) / 8) return value;
  }
  cache_.Trim(cache_.capacity_);
  return value;
}

}  // namespace weir
