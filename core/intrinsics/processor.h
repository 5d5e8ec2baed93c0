// All of Weir's own use of a processor's particular instructions, each beside a portable way to do
// without. Vector code is written with Highway, which has its own.

#ifndef WEIR_CORE_INTRINSICS_PROCESSOR_H_
#define WEIR_CORE_INTRINSICS_PROCESSOR_H_

#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <string>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace weir::processor {

// Keeps the compiler from reasoning about an integer or a pointer.
#define WEIR_HIDE_NUMBER(number) asm("" : "+r"(number))

#ifdef __x86_64__

// Keeps the compiler from merging the arithmetic before a vector with that after it.
#define WEIR_HIDE_VECTOR(vector) asm("" : "+v"(vector))

// sums += the products of each four unsigned bytes of `a` with the signed ones of `b`. Highway has
// this only beside much else that some processors with it lack. See MultipliesBytes.
#define WEIR_DOT_QUADS_512(sums, a, b) asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#define WEIR_DOT_QUADS_256(sums, a, b) \
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b))

// sums += x in 16 bits. With Highway's, g++ keeps each sum in two registers.
#define WEIR_ADD_SHORTS(sums, x) asm("vpaddw %1, %0, %0" : "+v"(sums) : "v"(x))

// For each turn of a loop that waits for another thread.
inline void Pause() { _mm_pause(); }

// The calling thread's rounding, traps and treatment of denormal numbers. These are cheap, where
// <cfenv> would also go to the x87.
inline uint32_t FloatMode() { return _mm_getcsr() & ~_MM_EXCEPT_MASK; }
inline void SetFloatMode(uint32_t mode) { _mm_setcsr(mode | (_mm_getcsr() & _MM_EXCEPT_MASK)); }
inline constexpr uint32_t kStandardFloats = _MM_MASK_MASK | _MM_ROUND_NEAREST;
inline constexpr uint32_t kNoDenormals = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;

// The calling thread's flag of an invalid floating-point operation.
inline bool Invalid() { return (_mm_getcsr() & _MM_EXCEPT_INVALID) != 0; }
inline void SetInvalid(bool raised) {
  _mm_setcsr((_mm_getcsr() & ~_MM_EXCEPT_INVALID) | (raised ? _MM_EXCEPT_INVALID : 0));
}

#else

#define WEIR_HIDE_VECTOR(vector) asm("" : "+m"(vector))
inline void Pause() {}
inline uint32_t FloatMode() { return std::fegetround(); }
inline void SetFloatMode(uint32_t mode) { std::fesetround(static_cast<int>(mode)); }
inline constexpr uint32_t kStandardFloats = FE_TONEAREST;
inline constexpr uint32_t kNoDenormals = 0;
inline bool Invalid() { return std::fetestexcept(FE_INVALID) != 0; }
inline void SetInvalid(bool raised) {
  raised ? std::feraiseexcept(FE_INVALID) : std::feclearexcept(FE_INVALID);
}

#endif

// Whether it has VNNI for vectors of this many bits.
bool MultipliesBytes(int bits);

// Takes these bytes out of every cache, where there is a way to.
void EvictFromCaches(const void* data, size_t bytes);

// "intel-6-85", with the numbers that Linux shows, or "other".
std::string Design();

}  // namespace weir::processor

#endif  // WEIR_CORE_INTRINSICS_PROCESSOR_H_
