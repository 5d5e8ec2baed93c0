// How bytes stand for real numbers.

#ifndef WEIR_OPS_GEOMETRY_QUANTIZATION_H_
#define WEIR_OPS_GEOMETRY_QUANTIZATION_H_

#include <array>
#include <cstdint>

namespace weir {

// A byte stands for (byte - zero) * scale. Quantising gives the nearest one in [low, high].
struct Quantization {
  bool operator==(const Quantization&) const = default;

  float scale = 1;
  int zero = 0;
  int low = 0;
  int high = 255;
};

// Those of an op's two inputs.
using Quantizations = std::array<Quantization, 2>;

// What each byte becomes.
using ByteTable = std::array<uint8_t, 256>;

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_QUANTIZATION_H_
