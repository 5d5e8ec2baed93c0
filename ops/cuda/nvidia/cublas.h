#ifndef WEIR_OPS_CUDA_NVIDIA_CUBLAS_H_
#define WEIR_OPS_CUDA_NVIDIA_CUBLAS_H_

#include "weir/ops/cuda/convolution.h"
#include "weir/ops/cuda/gpu.h"

namespace weir::cuda {

// A matrix product by the algorithm that cuBLASLt ranks first, followed by the epilogue. It needs a
// Gpu from OpenCudaDriver.
Candidate CublasCandidate(Gpu& gpu, const Convolution& product);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_CUBLAS_H_
