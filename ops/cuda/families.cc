#include "weir/ops/cuda/families.h"

namespace weir::cuda {

std::vector<std::span<const GpuKernels>> AllFamilies() {
  // clang-format off
  return {
      AttentionKernels(),
      CacheKernels(),
      ConvolutionKernels(),
      CopyKernels(),
      ElementwiseKernels(),
      IndexKernels(),
      NormalizeKernels(),
      NumericsKernels(),
      PartitionKernels(),
      PlaneKernels(),
      PoolKernels(),
      PositionalKernels(),
      ProductKernels(),
      RandomKernels(),
      RecurrenceKernels(),
      ReduceKernels(),
      ResizeKernels(),
      RowKernels(),
      ScanKernels(),
      ScatterKernels(),
      SearchKernels(),
      UpdateKernels(),
  };
  // clang-format on
}

}  // namespace weir::cuda
