#ifndef WEIR_OPS_CPU_SIMD_CHIP_H_
#define WEIR_OPS_CPU_SIMD_CHIP_H_

#include "weir/core/device.h"

namespace weir::cpu {

// Its architecture is "cpu", the instruction set that the kernels use, and the processor's vendor,
// family and model.
Chip ThisChip(int threads);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_CHIP_H_
