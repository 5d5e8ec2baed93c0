#ifndef WEIR_CORE_COUNTERS_H_
#define WEIR_CORE_COUNTERS_H_

#include <cstdint>

namespace [[gnu::visibility("default")]] weir {

// Totals since the process began. The difference of two readings shows what a run cost.
struct Counters {
  int64_t allocations = 0;        // Buffers for tensors and arenas that no pool could supply.
  int64_t bytes_allocated = 0;    // The size of those buffers.
  int64_t bytes_copied = 0;       // Whole tensors copied within a device. Kernels do not count.
  int64_t bytes_transferred = 0;  // Copied between devices.

  friend Counters operator-(const Counters& a, const Counters& b) {
    return {a.allocations - b.allocations, a.bytes_allocated - b.bytes_allocated,
            a.bytes_copied - b.bytes_copied, a.bytes_transferred - b.bytes_transferred};
  }
};

Counters ReadCounters();

}  // namespace weir

#endif  // WEIR_CORE_COUNTERS_H_
