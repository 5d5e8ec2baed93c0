// What this process may use of the machine.

#ifndef WEIR_CORE_OS_MACHINE_H_
#define WEIR_CORE_OS_MACHINE_H_

#include <cstddef>
#include <cstdint>
#include <optional>

namespace weir {

// Given its affinity and the quotas of its control groups.
int UsableCores();

// The bytes of memory and swap, or the least of its control groups' limits and MappingLimit().
int64_t UsableMemory();

// What `ulimit -v` or `ulimit -d` lets it map, if either is set.
std::optional<int64_t> MappingLimit();

// Whether it could allocate `bytes` now under that limit, and have `reserve` left.
bool HasRoomFor(size_t bytes, size_t reserve);

}  // namespace weir

#endif  // WEIR_CORE_OS_MACHINE_H_
