#include "weir/ops/host/tables/key_index.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/numeric/int128.h"
#include "weir/core/memory.h"
#include "weir/ops/host/host_call.h"

namespace weir::host {
namespace {

// An integer, a short string with its length in the last byte, or a long one's address and length.
// None is all zeros.
struct PackedKey {
  static constexpr size_t kShort = 15;
  static constexpr uint64_t kUsed = uint64_t{1} << 62, kLong = uint64_t{1} << 63;

  static PackedKey Of(int64_t integer) { return {static_cast<uint64_t>(integer), kUsed}; }

  static PackedKey Of(const std::string& text) {
    if (text.size() > kShort) return {std::bit_cast<uint64_t>(text.data()), kLong | text.size()};
    static constexpr auto kMasks = [] {
      std::array<uint8_t, 2 * (kShort + 1)> bytes{};
      std::fill_n(bytes.begin(), kShort + 1, 0xFF);
      return bytes;
    }();
    static_assert(std::string().capacity() >= kShort);  // So any string has these bytes.
    PackedKey key, mask;
    std::memcpy(&key, text.data(), sizeof(key));
    std::memcpy(&mask, &kMasks[kShort + 1 - text.size()], sizeof(mask));
    return {key.low & mask.low, (key.high & mask.high) | text.size() << 56 | kUsed};
  }

  std::string_view text() const { return {std::bit_cast<const char*>(low), high & ~kLong}; }

  // The seeds differ between processes, so that nobody can prepare keys that collide.
  uint64_t Hash(uint64_t seed, uint64_t other_seed) const {
    if ((high & kLong) != 0) return absl::HashOf(text());
    const auto folded = [](absl::uint128 product) {
      return absl::Uint128Low64(product) ^ absl::Uint128High64(product);
    };
    return folded(absl::uint128(low ^ seed) * (high ^ other_seed)) * 0x9E3779B97F4A7C15;
  }

  bool operator==(const PackedKey& other) const {
    return high == other.high &&
           (low == other.low || ((high & kLong) != 0 && text() == other.text()));
  }

  uint64_t low;
  uint64_t high;
};

}  // namespace

struct KeyIndex::Slot {
  PackedKey key;
  int64_t next_row;  // One more than its row, so that zeros are an empty slot.
};

Result<KeyIndex> KeyIndex::WithRoomFor(int64_t keys) {
  constexpr int64_t kInCache = 1 << 13;  // Up to here, fewer probes are worth the memory.
  KeyIndex index;
  WEIR_ASSIGN_OR_RETURN(index.slots_, Allocate(HostMemory(), kInt64,
                                               {keys + keys / 2 + 3 * std::min(keys, kInCache) + 1,
                                                sizeof(Slot) / sizeof(int64_t)}));
  std::ranges::fill(ElementsToWrite<int64_t>(index.slots_), 0);
  return index;
}

// Calls visit(position, key, slot), where the slot has that key or is the empty one that would.
template <typename Visit>
void KeyIndex::ForEachSlot(const Tensor& keys, int64_t first, int64_t end,
                           const Visit& visit) const {
  constexpr int64_t kBlock = 32;
  static const uint64_t seed = absl::HashOf(1), other_seed = absl::HashOf(2);
  Slot* const slots = static_cast<Slot*>(const_cast<void*>(slots_.data()));
  const uint64_t count = slots_.shape()[0];
  std::array<PackedKey, kBlock> packed;
  std::array<Slot*, kBlock> homes;
  for (; first < end; first += kBlock) {
    const int64_t size = std::min(kBlock, end - first);
    for (int64_t i = 0; i < size; ++i) {
      packed[i] = keys.dtype() == kString ? PackedKey::Of(ElementsOf<std::string>(keys)[first + i])
                                          : PackedKey::Of(Integers(keys)[first + i]);
      __builtin_prefetch(
          homes[i] =
              slots + absl::Uint128High64(absl::uint128(packed[i].Hash(seed, other_seed)) * count));
    }
    for (int64_t i = 0; i < size; ++i) {
      Slot* slot = homes[i];
      while (slot->key != packed[i] && slot->key.high != 0)
        slot = slot + 1 == slots + count ? slots : slot + 1;
      visit(first + i, packed[i], *slot);
    }
  }
}

void KeyIndex::Find(const Tensor& keys, int64_t first, std::span<int64_t> rows) const {
  if (size_ == 0) return std::fill(rows.begin(), rows.end(), kNoRow);
  ForEachSlot(keys, first, first + std::ssize(rows),
              [&](int64_t position, const PackedKey&, const Slot& slot) {
                rows[position - first] = slot.next_row - 1;
              });
}

Status KeyIndex::Add(const Tensor& keys, int64_t first, int64_t end,
                     absl::FunctionRef<Status(int64_t row, int64_t position)> repeated) {
  Status status;
  ForEachSlot(keys, first, end, [&](int64_t position, const PackedKey& key, Slot& slot) {
    if (slot.next_row == 0) {
      slot = {key, position + 1};
      ++size_;
    } else if (status.ok()) {
      status = repeated(slot.next_row - 1, position);
    }
  });
  return status;
}

void KeyIndex::Remove(const Tensor& keys) {
  if (size_ == 0) return;
  ForEachSlot(keys, 0, keys.num_elements(), [&](int64_t, const PackedKey&, Slot& slot) {
    size_ -= std::exchange(slot.next_row, 0) != 0;
  });
}

std::vector<int64_t> KeyIndex::Rows() const {
  std::vector<int64_t> rows;
  rows.reserve(size_);
  for (const Slot* slot = static_cast<const Slot*>(slots_.data()); std::ssize(rows) < size_;
       ++slot) {
    if (slot->next_row != 0) rows.push_back(slot->next_row - 1);
  }
  std::ranges::sort(rows);
  return rows;
}

}  // namespace weir::host
