// The tests of the kernels are linked twice: with the emulation, and with CUDA.

#ifndef WEIR_TESTS_OPS_CUDA_TEST_GPU_H_
#define WEIR_TESTS_OPS_CUDA_TEST_GPU_H_

#include "weir/ops/cuda/convolution.h"
#include "weir/ops/cuda/gpu.h"

namespace weir::cuda {

Gpu& TestGpu();

// What NVIDIA's libraries offer, which is nothing in the emulation.
Candidates LibraryCandidates(const Convolution& conv);

}  // namespace weir::cuda

#endif  // WEIR_TESTS_OPS_CUDA_TEST_GPU_H_
