#include <algorithm>
#include <limits>
#include <queue>

#include "weir/core/os/poison.h"
#include "weir/session/bind/binding.h"

namespace weir {
namespace {

struct Range {
  size_t begin;
  size_t end;
};

// The parts of an endless arena that are free. There are few, however many slots are in use.
class Gaps {
 public:
  Range TakeFirstFit(size_t bytes) {
    const auto gap = std::ranges::find_if(
        gaps_, [&](const Range& range) { return range.end - range.begin >= bytes; });
    const Range taken{gap->begin, gap->begin + bytes};
    gap->begin = taken.end;
    if (gap->begin == gap->end) gaps_.erase(gap);
    return taken;
  }

  void Free(Range range) {
    auto gap = std::ranges::lower_bound(gaps_, range.end, {}, &Range::begin);
    if (gap->begin == range.end) {
      gap->begin = range.begin;
    } else {
      gap = gaps_.insert(gap, range);
    }
    if (gap == gaps_.begin() || std::prev(gap)->end != gap->begin) return;
    std::prev(gap)->end = gap->end;
    gaps_.erase(gap);
  }

 private:
  std::vector<Range> gaps_ = {{0, std::numeric_limits<size_t>::max()}};  // In order.
};

struct Lease {
  bool operator>(const Lease& other) const { return last_step > other.last_step; }

  int last_step;
  Range range;
};

// In the order in which they come into use.
std::vector<Binding::Slot*> ArenaSlots(Binding& binding, DeviceType device) {
  std::vector<Binding::Slot*> slots;
  slots.reserve(binding.slots.size());
  for (Binding::Slot& slot : binding.slots) {
    if (slot.kind == Binding::Slot::Kind::kArena && slot.device == device) slots.push_back(&slot);
  }
  // Only with a GPU have the steps been moved.
  if (binding.uses_gpu) std::ranges::stable_sort(slots, {}, &Binding::Slot::first_step);
  return slots;
}

}  // namespace

// First fit, in the order of the steps. Low addresses are reused soonest, while still in cache.
void LayOutArena(Binding& binding, DeviceType device, size_t alignment) {
  constexpr size_t kHopeless = size_t{1} << 60;  // Allocating it will fail, and no sum overflows.
  Gaps gaps;
  std::priority_queue<Lease, std::vector<Lease>, std::greater<>> leases;
  size_t& arena_bytes = binding.arena_bytes[device];
  for (Binding::Slot* const next : ArenaSlots(binding, device)) {
    Binding::Slot& slot = *next;
    for (; !leases.empty() && leases.top().last_step < slot.first_step; leases.pop()) {
      gaps.Free(leases.top().range);
    }
    const size_t guard = kPoisons ? alignment : 0;
    const size_t lines = (std::max<size_t>(slot.bytes, 1) + guard + alignment - 1) / alignment;
    const Range range = gaps.TakeFirstFit(lines * alignment);
    leases.push({slot.last_step, range});
    slot.offset = range.begin;
    arena_bytes = std::max(arena_bytes, range.end);
    if (arena_bytes > kHopeless) return;
  }
}

}  // namespace weir
