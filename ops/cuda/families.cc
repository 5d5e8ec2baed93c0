#include "weir/ops/cuda/families.h"

namespace weir::cuda {

std::vector<std::span<const GpuKernels>> AllFamilies() {
  // clang-format off
  return {
      AttentionKernels(),
      ConvolutionKernels(),
      CopyKernels(),
      ElementwiseKernels(),
      IndexKernels(),
      NormalizeKernels(),
      PartitionKernels(),
      PlaneKernels(),
      PoolKernels(),
      ProductKernels(),
      ReduceKernels(),
      RowKernels(),
      ScanKernels(),
      ScatterKernels(),
      SearchKernels(),
      UpdateKernels(),
  };
  // clang-format on
}

}  // namespace weir::cuda
