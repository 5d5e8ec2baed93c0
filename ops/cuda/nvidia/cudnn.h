// cuDNN, through the headers of its frontend.

#ifndef WEIR_OPS_CUDA_NVIDIA_CUDNN_H_
#define WEIR_OPS_CUDA_NVIDIA_CUDNN_H_

#include <string>
#include <string_view>
#include <variant>

#include "weir/ops/cuda/vendor/vendor.h"

namespace weir::cuda {

// A GPU that is not there. cuDNN builds plans for it, though they cannot run.
struct DescribedGpu {
  int architecture;       // 90 for sm_90.
  std::string_view json;  // cuDNN's device properties.
};

// The index of an open GPU, or a description.
using CudnnTarget = std::variant<int, DescribedGpu>;

std::string CudnnName();

Vendor::Plan CudnnPlan(const CudnnTarget& target, const ConvolutionCall& call, int rank);
Vendor::Plan CudnnPlan(const CudnnTarget& target, const AttentionCall& call, int rank);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_CUDNN_H_
