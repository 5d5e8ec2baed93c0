#ifndef WEIR_CORE_OS_HELD_LOCKS_H_
#define WEIR_CORE_OS_HELD_LOCKS_H_

namespace weir {

// Whether this thread holds a lock of fork_safety.h, or is otherwise keeping fork() waiting.
bool HoldsALock();

}  // namespace weir

#endif  // WEIR_CORE_OS_HELD_LOCKS_H_
