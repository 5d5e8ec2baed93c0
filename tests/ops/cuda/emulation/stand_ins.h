#ifndef WEIR_TESTS_OPS_CUDA_EMULATION_STAND_INS_H_
#define WEIR_TESTS_OPS_CUDA_EMULATION_STAND_INS_H_

#include "weir/ops/cuda/vendor/vendor.h"

namespace weir::cuda {

// cuBLASLt and cuDNN for the emulation: plain loops over the sizes and strides of each call. Each
// has one suggestion. $WEIR_EMULATED_FAULT makes them misbehave: "refuse", "fail" as they run, give
// "wrong" numbers, or "drop_nan" in an activation.
Vendor& StandIns();

}  // namespace weir::cuda

#endif  // WEIR_TESTS_OPS_CUDA_EMULATION_STAND_INS_H_
