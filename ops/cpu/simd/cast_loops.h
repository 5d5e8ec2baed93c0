#ifndef WEIR_OPS_CPU_SIMD_CAST_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_CAST_LOOPS_H_

#include "weir/core/dtype.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"

namespace weir::cpu {

// The loop that converts between two dtypes, neither of them kString. See Cast for the rules.
UnaryLoop FindCastLoop(DType from, DType to, bool truncate = false);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_CAST_LOOPS_H_
