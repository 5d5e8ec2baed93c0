// The microkernels of paired products, for the best instruction set of this machine.
//
// Winograd found in 1968 that two products can be had for one multiplication:
//
//   a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
//
// The last two terms depend on only a row or only a column, so they cost next to nothing. A core
// whose adders are apart from its multipliers keeps both busy if, of each three products, it takes
// two in this way and one as usual. It then does three in the time of two.
//
// The sums a0 + b1 would lose the smaller of two unlike numbers. So both factors are first
// balanced: scaled, by powers of two, until their elements are about 1.

#ifndef WEIR_OPS_CPU_SIMD_PAIRED_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_PAIRED_LOOPS_H_

#include <cstdint>

#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {

// A tile keeps two rows of weights in registers, which leaves room for fewer sums.
inline constexpr int kPairedTileRows = 5;

// A block of the first factor, once it is balanced. Each row ends with what was found of it.
struct BalancedRows {
  static constexpr int64_t kUnit = kCacheLine / sizeof(float);
  static int64_t StrideFor(int64_t depth) { return RoundedUp(depth, kUnit) + kUnit; }

  int64_t stride() const { return StrideFor(depth); }

  float* data;
  int64_t rows;
  int64_t depth;
};

// What was found of each column of a balanced block of the second factor. Both can be read to the
// end of their last panel.
struct ColumnTerms {
  ColumnTerms From(int64_t column) const { return {starts + column, scales + column}; }

  float* starts;  // Of its sums: minus those of b0 * b1.
  float* scales;  // What it was divided by.
};

struct PairedLoops {
  // These three make a block of `depth` packed rows into a second factor, in this order.

  // Finds what each row is to be divided by. It is zero for a row of zeros.
  void (*measure_rows)(Panels b, int64_t depth, float* row_scales);

  // Finds the same for each column. False if a column's sums might drown in the rounding, as many
  // of its weights are tiny beside the rest, or as two neighbours are huge.
  bool (*measure_columns)(Panels b, int64_t depth, const float* row_scales, float* column_scales);

  // Divides by both, and finds the starts.
  void (*balance_weights)(Panels b, int64_t depth, const float* row_scales, ColumnTerms terms);

  // Balances dense rows for a second factor with those scales, which can be read to the end of
  // their last vector. `from` may be `to`.
  void (*balance)(Strided<const float> from, const float* row_scales, BalancedRows to);

  // c = epilogue(a * b). A row that is not finite, or in which a few elements outweigh all the
  // others, is multiplied as usual. No row has any effect on another.
  void (*multiply)(BalancedRows a, Panels b, ColumnTerms terms, const TileEpilogue& epilogue,
                   Strided<float> c);
};

PairedLoops FindPairedLoops();

// Whether this processor is known to be faster with them.
bool PairingPays();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_PAIRED_LOOPS_H_
