#ifndef WEIR_OPS_HOST_TABLES_KEY_INDEX_H_
#define WEIR_OPS_HOST_TABLES_KEY_INDEX_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/core/status.h"
#include "weir/core/tensor.h"

namespace weir::host {

// From strings or integers to rows, with room for a fixed number of keys. It finds a block of keys
// at a time, so that their misses of the cache overlap. Most strings are so short that a slot holds
// all their bytes, and they are then hashed and compared with no call and no second miss.
class KeyIndex {
 public:
  static constexpr int64_t kNoRow = -1;

  static Result<KeyIndex> WithRoomFor(int64_t keys);

  // Sets rows[i] for element `first + i` of `keys`.
  void Find(const Tensor& keys, int64_t first, std::span<int64_t> rows) const;

  // Gives elements [first, end) of `keys`, which must outlive the index, their positions as rows. A
  // key that is there already keeps its row, which is passed to `repeated` with the position.
  Status Add(const Tensor& keys, int64_t first, int64_t end,
             absl::FunctionRef<Status(int64_t row, int64_t position)> repeated);

  // The keys keep their room.
  void Remove(const Tensor& keys);

  int64_t size() const { return size_; }

  // Those of all the keys, in order.
  std::vector<int64_t> Rows() const;

 private:
  struct Slot;

  template <typename Visit>
  void ForEachSlot(const Tensor& keys, int64_t first, int64_t end, const Visit& visit) const;

  Tensor slots_;  // A tensor, as a large one gets huge pages.
  int64_t size_ = 0;
};

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_TABLES_KEY_INDEX_H_
