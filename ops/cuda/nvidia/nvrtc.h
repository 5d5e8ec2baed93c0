#ifndef WEIR_OPS_CUDA_NVIDIA_NVRTC_H_
#define WEIR_OPS_CUDA_NVIDIA_NVRTC_H_

#include <string>

#include "weir/ops/cuda/driver.h"

namespace weir::cuda {

// The kernel's mangled name, a null, and a cubin. `architecture` is 90 for sm_90. It needs no GPU.
Result<std::string> CompileCubin(const Program& program, int architecture);

// NVRTC's version and the options that CompileCubin gives it.
std::string DescribeNvrtc(int architecture);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_NVRTC_H_
