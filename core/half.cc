#include "weir/core/half.h"

#include <bit>
#include <cmath>

namespace weir {

Float16::Float16(float value) : bits(std::bit_cast<uint16_t>(static_cast<_Float16>(value))) {}

Float16::operator float() const { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  // Rounding could carry a NaN's payload away and leave infinity, so a NaN is made quiet instead.
  const uint32_t rounded = std::isnan(value) ? wide | 0x400000 : wide + 0x7FFF + (wide >> 16 & 1);
  bits = static_cast<uint16_t>(rounded >> 16);
}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace weir
