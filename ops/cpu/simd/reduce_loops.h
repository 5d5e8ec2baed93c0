// The microkernels of reductions and of softmax, for the best instruction set of this machine.

#ifndef WEIR_OPS_CPU_SIMD_REDUCE_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_REDUCE_LOOPS_H_

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "weir/core/dtype.h"

namespace weir::cpu {

// These read the matrix `x` and write `y`. Its rows are dense, or `stride` elements apart.
using RowLoop = void (*)(const void* x, void* y, size_t rows, size_t columns);
using ColumnLoop = void (*)(const void* x, void* y, size_t rows, size_t columns, size_t stride);

// Both give the op's identity when there is nothing to reduce.
struct ReduceLoops {
  RowLoop each_row = nullptr;        // To `rows` elements.
  ColumnLoop each_column = nullptr;  // To `columns` elements.
};

// Sum, Prod, Max and Min take any number but a half. All and Any take bools.
ReduceLoops FindReduceLoops(std::string_view op, DType dtype);

// Sum, from float32 to float64.
ReduceLoops FindWideSumLoops();

// The total of sum(first, size) over the blocks of a row. A running sum in float32 drifts once it
// is much larger than its terms, so each block starts a new one.
template <typename Sum>
[[gnu::always_inline]] inline auto SumInBlocks(size_t count, const Sum& sum) {
  constexpr size_t kBlock = 4096;
  if (count <= kBlock) return sum(0, count);
  double total = 0;
  for (size_t first = 0; first < count; first += kBlock) {
    total += sum(first, std::min(kBlock, count - first));
  }
  return static_cast<decltype(sum(0, 0))>(total);
}

// The softmax of each row or its logarithm, in float32 or float64. `y` may be `x`.
RowLoop FindSoftmaxLoop(DType dtype, bool logarithm = false);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_REDUCE_LOOPS_H_
