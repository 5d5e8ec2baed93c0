// The two 16-bit floating-point formats. They store values; arithmetic is done in float.

#ifndef WEIR_CORE_HALF_H_
#define WEIR_CORE_HALF_H_

#include <cstdint>

namespace [[gnu::visibility("default")]] weir {

// IEEE 754 binary16.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);  // Rounds to nearest, ties to even.
  operator float() const;

  uint16_t bits;
};

// The upper half of a float.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);  // Rounds to nearest, ties to even.
  operator float() const;

  uint16_t bits;
};

}  // namespace weir

#endif  // WEIR_CORE_HALF_H_
