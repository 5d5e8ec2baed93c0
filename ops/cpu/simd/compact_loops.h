// The microkernels that multiply floats by weights which stay in 16, 8 or 4 bits, for the best
// instruction set of this machine.

#ifndef WEIR_OPS_CPU_SIMD_COMPACT_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_COMPACT_LOOPS_H_

#include <cstdint>

#include "weir/core/dtype.h"
#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {

enum class WeightFormat : uint8_t { kFloat16, kBFloat16, kBytes, kNibbles };

constexpr int BitsOf(WeightFormat format) {
  return format == WeightFormat::kNibbles ? 4 : format == WeightFormat::kBytes ? 8 : 16;
}

// Weights are packed this many rows at a time. Halves lie row by row. Bytes lie as the quads of the
// first four rows, and then those of the others, which for nibbles are the first ones' high halves.
inline constexpr int64_t kChunkRows = 8;

// A weight is (value - zero) * scale, where bytes and nibbles are unsigned. A panel is as wide as
// one of floats, and has for each block of rows a scale for each column, then perhaps a zero for
// each, and then the chunks.
struct CompactPanels {
  const uint8_t* data;
  int64_t columns;
  int64_t panel_bytes;
  int64_t blocks;
  int64_t block_rows;
  int64_t block_bytes;
  int64_t head_bytes;  // Of a block, before its chunks.
  DType scales;        // 16 bits, if that changes none.
  bool has_zeros;
  int zero;  // That of all the weights, or 0 if they have their own.
};

// Part of a row of the first factor, which has been rounded to bytes with a scale of their own.
struct RoundedGroup {
  static constexpr int64_t kSize = 32;

  int8_t values[kSize];
  float scale;
  int32_t sum;
};

// A product with more rows is faster from widened panels.
inline constexpr int kThinRows = 4;

struct CompactLoops {
  // Fills `to` with those rows.
  void (*widen)(const CompactPanels& from, Stretch rows, Panels to);

  // c = epilogue(a * b) for up to kThinRows dense rows, which are padded to whole blocks.
  void (*multiply_thin)(const float* a, int64_t rows, const CompactPanels& b,
                        const TileEpilogue& epilogue, Strided<float> c);

  // The same in integers, for any number of rows. These are null if that is not exact here.
  void (*round)(const float* row, int64_t count, RoundedGroup* groups);
  void (*multiply_rounded)(const RoundedGroup* a, int64_t rows, const CompactPanels& b,
                           const TileEpilogue& epilogue, Strided<float> c);
};

CompactLoops FindCompactLoops(WeightFormat format);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_COMPACT_LOOPS_H_
