// The microkernel of a convolution to so few channels that they would leave a vector nearly empty,
// for the best instruction set of this machine. Its vectors lie along the depth instead.

#ifndef WEIR_OPS_CPU_SIMD_NARROW_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_NARROW_LOOPS_H_

#include <cstdint>

#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {

inline constexpr int kMostNarrowColumns = 3;

// c = epilogue(a * b), where `b` has its columns one after the other.
using NarrowLoop = void (*)(const Runs& a, const float* b, const TileEpilogue& epilogue,
                            Strided<float> c);

// Null unless runs of that length fill a vector.
NarrowLoop FindNarrowLoop(int64_t run_length, int64_t columns);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_NARROW_LOOPS_H_
