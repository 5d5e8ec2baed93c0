// The instruction sets that Weir's kernels are compiled for. Include this before Highway.
//
// Each target compiles a file once more, so there are three: SSE2, which every x86-64 has, AVX2 and
// AVX-512.

#ifndef WEIR_OPS_CPU_SIMD_TARGETS_H_
#define WEIR_OPS_CPU_SIMD_TARGETS_H_

#include "weir/core/dtype_table.h"

#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3))

namespace weir::cpu {

// The dtypes of models and of their indices are compiled for every target. The rest get only SSE2.
inline constexpr DTypeSet kWideDTypes = {kFloat32, kInt32};

}  // namespace weir::cpu

// The best version of an exported `function` that has code for `dtype` and that this machine runs.
#define WEIR_DISPATCH(function, dtype)                                      \
  (::weir::cpu::kWideDTypes.contains(dtype) ? HWY_DYNAMIC_POINTER(function) \
                                            : &HWY_STATIC_DISPATCH(function))

#endif  // WEIR_OPS_CPU_SIMD_TARGETS_H_
