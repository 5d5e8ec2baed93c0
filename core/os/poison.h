// Tells AddressSanitizer about memory that Weir hands out itself. Other builds compile it away.

#ifndef WEIR_CORE_OS_POISON_H_
#define WEIR_CORE_OS_POISON_H_

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace weir {

#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool kPoisons = true;
inline void Poison(const void* data, size_t bytes) { __asan_poison_memory_region(data, bytes); }
inline void Unpoison(const void* data, size_t bytes) { __asan_unpoison_memory_region(data, bytes); }
#else
inline constexpr bool kPoisons = false;
inline void Poison(const void* /*data*/, size_t /*bytes*/) {}
inline void Unpoison(const void* /*data*/, size_t /*bytes*/) {}
#endif

}  // namespace weir

#endif  // WEIR_CORE_OS_POISON_H_
