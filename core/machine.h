// What this process may use of the machine.

#ifndef WEIR_CORE_MACHINE_H_
#define WEIR_CORE_MACHINE_H_

#include <cstdint>

namespace weir {

// Given its affinity and its container's quota.
int UsableCores();

// The bytes of memory and swap, or its container's limit if that is less.
int64_t UsableMemory();

}  // namespace weir

#endif  // WEIR_CORE_MACHINE_H_
