#ifndef WEIR_OPS_CPU_SIMD_HALF_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_HALF_LOOPS_H_

#include "weir/core/dtype.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"

namespace weir::cpu {

// The vector loop between float32 and a 16-bit float, which comes before and after all arithmetic
// on those. Null for any other pair, and where this machine has none.
UnaryLoop FindHalfLoop(DType from, DType to);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_HALF_LOOPS_H_
