// The microkernels of attention, for the best instruction set of this machine. Over a cache, they
// take the softmax a block of keys at a time: each query keeps its greatest score so far, and its
// sums of weights and of weighted values, which are scaled down whenever that score rises.

#ifndef WEIR_OPS_CPU_SIMD_ATTENTION_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_ATTENTION_LOOPS_H_

#include <cstdint>

#include "weir/core/dtype.h"
#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {

// The most queries that one call of `score` or `weigh` takes.
inline constexpr int kFewQueries = 4;

// A tile has a column for each of this many queries.
inline constexpr int64_t kTileQueries = 64;

// The scores of a block of keys, with a row for each, and the state of the queries in its columns.
struct ScoreTile {
  float* scores;
  int64_t keys;
  int64_t columns;      // Whole vectors.
  const float* bias;    // For each key, or null.
  const float* begins;  // For each column, the rows that count. Both are null if all do.
  const float* ends;
  float* most;
  float* totals;
  float* sums;  // A row for each element of a value.
  int64_t width;
};

struct AttentionLoops {
  // scores[i][k] = queries[i] . keys[k]. The rows of both have `depth` elements.
  void (*score)(const float* queries, int64_t rows, const void* keys, int64_t count, int64_t depth,
                Strided<float> scores);

  // sums[i] += the sum of weights[i][k] * values[k]. The rows of both have `width` elements.
  void (*weigh)(Strided<const float> weights, int64_t rows, const void* values, int64_t count,
                int64_t width, float* sums);

  // These two turn scores into weights, and update the state.
  void (*soften_row)(float* scores, int64_t count, float& most, float& total, float* sums,
                     int64_t width);
  void (*soften_tile)(const ScoreTile& tile);

  // Or else whole rows at once, which have room for whole vectors. Their softmax is what this
  // leaves, times the factor that it gives for each.
  void (*exponentiate)(Strided<float> scores, int64_t rows, int64_t keys, float* factors);
  void (*scale_rows)(Strided<float> matrix, int64_t rows, int64_t columns, const float* factors);

  // One row of a _Rotary. `y` may be `x`.
  void (*rotate)(const float* x, const float* cos, const float* sin, int64_t count,
                 bool interleaved, float* y);
};

// For keys and values of float32 or float16.
AttentionLoops FindAttentionLoops(DType cache);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_ATTENTION_LOOPS_H_
