// The loops between floats, sums and quantised bytes, for the best instruction set of this machine.

#ifndef WEIR_OPS_CPU_SIMD_BYTE_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_BYTE_LOOPS_H_

#include <cstdint>

#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/geometry/quantization.h"

namespace weir::cpu {

// A dense or strided block of a product's int32 sums, each of which stands for sum * scale.
struct Sums {
  Strided<int32_t> values;
  int64_t rows;
  int64_t columns;
  const float* scales;  // One for each column.
};

// Bytes that are added to a product's once those have been rounded. The total is rounded again.
struct ByteResidual {
  Strided<const uint8_t> bytes;  // Null for none. It may be the result.
  Quantizations terms;           // Of the product's bytes, and of these.
  Quantization total;
};

struct Extremes {
  float lowest;
  float highest;
};

// The pixels under one window, which follow one another in each of its lines.
struct ByteWindow {
  const uint8_t* first;
  int64_t lines;
  int64_t line_stride;
  int64_t cells;
  int64_t channels;
};

struct ByteLoops {
  using Combine = void (*)(const uint8_t* a, const uint8_t* b, int64_t count,
                           const Quantizations& operands, float* y);

  void (*quantize)(const float* x, int64_t count, const Quantization& how, uint8_t* y);
  void (*dequantize)(const uint8_t* x, int64_t count, const Quantization& how, float* y);
  Combine add;
  Combine multiply;
  void (*look_up)(Strided<const uint8_t> x, int64_t rows, int64_t columns, const ByteTable& table,
                  Strided<uint8_t> y);

  // Of `x` and zero. Both are NaN if any element is.
  Extremes (*extremes)(const float* x, int64_t count);

  // `y` may be where the sums are.
  void (*sums_to_floats)(const Sums& sums, const TileEpilogue& epilogue, Strided<float> y);

  // The scales and `bias` have been divided by that of `how`.
  void (*sums_to_bytes)(const Sums& sums, const float* bias, const Quantization& how,
                        const ByteResidual& residual, Strided<uint8_t> y);

  void (*maxima)(const ByteWindow& window, uint8_t* y);

  void (*interleave_three)(const uint8_t* planes, int64_t plane_stride, int64_t count, uint8_t* y);

  // totals += each of the dense rows.
  void (*add_up)(const uint8_t* x, int64_t rows, int64_t columns, int64_t* totals);
};

ByteLoops FindByteLoops();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_BYTE_LOOPS_H_
