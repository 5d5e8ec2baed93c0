#ifndef WEIR_FORMATS_IO_MASKED_CRC_H_
#define WEIR_FORMATS_IO_MASKED_CRC_H_

#include <bit>
#include <cstdint>
#include <string_view>

#include "absl/crc/crc32c.h"

namespace weir {

// A CRC-32C as TensorFlow's files hold it.
inline uint32_t Masked(absl::crc32c_t crc) {
  return std::rotr(static_cast<uint32_t>(crc), 15) + 0xA282EAD8;
}

inline uint32_t MaskedCrc(std::string_view bytes) { return Masked(absl::ComputeCrc32c(bytes)); }

}  // namespace weir

#endif  // WEIR_FORMATS_IO_MASKED_CRC_H_
