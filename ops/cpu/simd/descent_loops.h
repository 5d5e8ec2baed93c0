// The microkernels of optimisers, for the best instruction set of this machine. All give the same
// bits.

#ifndef WEIR_OPS_CPU_SIMD_DESCENT_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_DESCENT_LOOPS_H_

#include <cstddef>
#include <string_view>

#include "weir/core/dtype.h"

namespace weir::cpu {

// Applies the op to `count` elements from `first` on. The addresses are those of the whole inputs
// and outputs, in the op's order. Output i may be input i.
using DescentLoop = void (*)(const void* const* inputs, void* const* outputs, size_t first,
                             size_t count, bool nesterov);

// For an op of ops/descent.h, in float32 or float64.
DescentLoop FindDescentLoop(std::string_view op, DType dtype);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_DESCENT_LOOPS_H_
