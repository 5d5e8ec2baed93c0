// The tests of the kernels are linked twice: with the emulation, and with CUDA.

#ifndef WEIR_TESTS_OPS_CUDA_TEST_GPU_H_
#define WEIR_TESTS_OPS_CUDA_TEST_GPU_H_

#include "weir/ops/cuda/gpu.h"
#include "weir/ops/cuda/vendor/vendor.h"

namespace weir::cuda {

Gpu& TestGpu();

// NVIDIA's libraries, or their stand-ins.
Vendor& TestVendor();

}  // namespace weir::cuda

#endif  // WEIR_TESTS_OPS_CUDA_TEST_GPU_H_
