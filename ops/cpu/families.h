// The CPU kernels of each file, for the library's one table.

#ifndef WEIR_OPS_CPU_FAMILIES_H_
#define WEIR_OPS_CPU_FAMILIES_H_

#include <span>

#include "weir/ops/cpu/cpu_device.h"

namespace weir::cpu {

std::span<const CpuKernels> AttentionGradientKernels();
std::span<const CpuKernels> AttentionKernels();
std::span<const CpuKernels> AveragePoolKernels();
std::span<const CpuKernels> BatchNormKernels();
std::span<const CpuKernels> BottleneckKernels();
std::span<const CpuKernels> ByteConversionKernels();
std::span<const CpuKernels> ByteImageKernels();
std::span<const CpuKernels> CacheKernels();
std::span<const CpuKernels> CheckKernels();
std::span<const CpuKernels> ClassifierLossKernels();
std::span<const CpuKernels> CombineRowsKernels();
std::span<const CpuKernels> CopyKernels();
std::span<const CpuKernels> ElementwiseKernels();
std::span<const CpuKernels> EncodedGatherKernels();
std::span<const CpuKernels> FindKeysKernels();
std::span<const CpuKernels> FourierKernels();
std::span<const CpuKernels> GatherKernels();
std::span<const CpuKernels> GroupedAttentionKernels();
std::span<const CpuKernels> GroupedConvolutionKernels();
std::span<const CpuKernels> HostFunctionKernels();
std::span<const CpuKernels> IdleKernels();
std::span<const CpuKernels> ImageKernels();
std::span<const CpuKernels> IntegerKernels();
std::span<const CpuKernels> LayerNormKernels();
std::span<const CpuKernels> MaxPoolKernels();
std::span<const CpuKernels> NarrowConvolutionKernels();
std::span<const CpuKernels> OnednnIntegerKernels();
std::span<const CpuKernels> OnednnKernels();
std::span<const CpuKernels> PackedConvolutionKernels();
std::span<const CpuKernels> PackedWinogradKernels();
std::span<const CpuKernels> PartitionKernels();
std::span<const CpuKernels> PlaneKernels();
std::span<const CpuKernels> PositionalKernels();
std::span<const CpuKernels> ProductKernels();
std::span<const CpuKernels> ProjectionsKernels();
std::span<const CpuKernels> RandomKernels();
std::span<const CpuKernels> RecurrenceKernels();
std::span<const CpuKernels> ReduceKernels();
std::span<const CpuKernels> ReducedProductKernels();
std::span<const CpuKernels> ReferenceKernels();
std::span<const CpuKernels> RotaryKernels();
std::span<const CpuKernels> ScanKernels();
std::span<const CpuKernels> SearchKernels();
std::span<const CpuKernels> ShapeKernels();
std::span<const CpuKernels> SoftmaxKernels();
std::span<const CpuKernels> StitchKernels();
std::span<const CpuKernels> TiledConvolutionKernels();
std::span<const CpuKernels> TreeKernels();
std::span<const CpuKernels> UpdateKernels();
std::span<const CpuKernels> WinogradKernels();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_FAMILIES_H_
