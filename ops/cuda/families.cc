#include "weir/ops/cuda/families.h"

namespace weir::cuda {

std::vector<std::span<const GpuKernels>> AllFamilies() {
  // clang-format off
  return {
      ConvolutionKernels(),
      CopyKernels(),
      ElementwiseKernels(),
      IndexKernels(),
      NormalizeKernels(),
      PartitionKernels(),
      PlaneKernels(),
      ReduceKernels(),
      UpdateKernels(),
  };
  // clang-format on
}

}  // namespace weir::cuda
