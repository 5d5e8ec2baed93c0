#include <algorithm>

#include "weir/session/binding.h"

namespace weir {

// First fit, in the order of the steps. Low addresses are reused soonest, while still in cache.
void LayOutArena(Binding& binding, DeviceType device, size_t alignment) {
  const auto end_of = [&](const Binding::Slot& slot) {
    return slot.offset + (std::max<size_t>(slot.bytes, 1) + alignment - 1) / alignment * alignment;
  };
  std::vector<const Binding::Slot*> live;  // By offset.
  for (Binding::Slot& slot : binding.slots) {
    if (slot.kind != Binding::Slot::Kind::kArena || slot.device != device) continue;
    std::erase_if(live,
                  [&](const Binding::Slot* other) { return other->last_step < slot.first_step; });
    auto next = live.begin();
    while (next != live.end() && end_of(slot) > (*next)->offset) slot.offset = end_of(**next++);
    live.insert(next, &slot);
    binding.arena_bytes[device] = std::max(binding.arena_bytes[device], end_of(slot));
  }
}

}  // namespace weir
