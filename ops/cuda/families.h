// The GPU's kernels for each family of ops.

#ifndef WEIR_OPS_CUDA_FAMILIES_H_
#define WEIR_OPS_CUDA_FAMILIES_H_

#include <span>
#include <vector>

#include "weir/ops/cuda/offer.h"

namespace weir::cuda {

std::span<const GpuKernels> AttentionKernels();
std::span<const GpuKernels> CacheKernels();
std::span<const GpuKernels> ConvolutionKernels();
std::span<const GpuKernels> CopyKernels();
std::span<const GpuKernels> ElementwiseKernels();
std::span<const GpuKernels> IndexKernels();
std::span<const GpuKernels> NormalizeKernels();
std::span<const GpuKernels> NumericsKernels();
std::span<const GpuKernels> PartitionKernels();
std::span<const GpuKernels> PlaneKernels();
std::span<const GpuKernels> PoolKernels();
std::span<const GpuKernels> PositionalKernels();
std::span<const GpuKernels> ProductKernels();
std::span<const GpuKernels> RandomKernels();
std::span<const GpuKernels> RecurrenceKernels();
std::span<const GpuKernels> ReduceKernels();
std::span<const GpuKernels> ResizeKernels();
std::span<const GpuKernels> RowKernels();
std::span<const GpuKernels> ScanKernels();
std::span<const GpuKernels> ScatterKernels();
std::span<const GpuKernels> SearchKernels();
std::span<const GpuKernels> UpdateKernels();

std::vector<std::span<const GpuKernels>> AllFamilies();

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_FAMILIES_H_
