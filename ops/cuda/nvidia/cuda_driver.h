#ifndef WEIR_OPS_CUDA_NVIDIA_CUDA_DRIVER_H_
#define WEIR_OPS_CUDA_NVIDIA_CUDA_DRIVER_H_

#include <memory>

#include "weir/ops/cuda/driver.h"

namespace weir::cuda {

// One of the GPUs that CUDA shows, or a kUnavailable error that says what is missing.
Result<std::shared_ptr<Driver>> OpenCudaDriver(int index = 0);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_CUDA_DRIVER_H_
