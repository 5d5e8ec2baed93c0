#ifndef WEIR_OPS_CUDA_NVIDIA_CUBLAS_H_
#define WEIR_OPS_CUDA_NVIDIA_CUBLAS_H_

#include <memory>
#include <string>

#include "weir/ops/cuda/vendor/vendor.h"

namespace weir::cuda {

std::string CublasName();

// `gpu` is the index of an open one.
Vendor::Plan CublasPlan(int gpu, const MatmulCall& call, int rank);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_CUBLAS_H_
