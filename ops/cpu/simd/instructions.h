// Which of the processor's instructions Weir's own kernels use.

#ifndef WEIR_OPS_CPU_SIMD_INSTRUCTIONS_H_
#define WEIR_OPS_CPU_SIMD_INSTRUCTIONS_H_

#include <string_view>
#include <vector>

#include "weir/core/status.h"

namespace weir::cpu {

// Those of "sse2", "avx2", "avx2_vnni", "avx512" and "avx512_vnni" that this machine runs.
std::vector<std::string_view> InstructionSets();

// Makes the kernels that are prepared from now on keep to one of those, or to the best for "".
Status UseInstructions(std::string_view name);

// Whether kernels with vectors of this many bits are to use VNNI.
bool UsesVnni(int bits);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_INSTRUCTIONS_H_
