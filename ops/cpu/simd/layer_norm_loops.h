#ifndef WEIR_OPS_CPU_SIMD_LAYER_NORM_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_LAYER_NORM_LOOPS_H_

#include <cstddef>

namespace weir::cpu {

// Three passes over one row, while it is in L1. `y` may be `x`. The scale and offset may be null.
using LayerNormLoop = void (*)(const float* x, const float* scale, const float* offset, float* y,
                               size_t count, float epsilon, bool centred);
LayerNormLoop FindLayerNormLoop();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_LAYER_NORM_LOOPS_H_
