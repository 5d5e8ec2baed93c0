#ifndef WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_
#define WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_

#include "weir/ops/cuda/vendor/vendor.h"

namespace weir::cuda {

// cuBLASLt and cuDNN on an open GPU. Each is started by its first plan.
Vendor& LibrariesOn(int gpu);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_
