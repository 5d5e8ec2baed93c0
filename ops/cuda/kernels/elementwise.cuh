#ifndef WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_
#define WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_

#include "weir/ops/cuda/kernels/chain.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"

namespace weir::cuda {

// The output may be one of the inputs.
template <typename Chain, typename To, int kWidth>
__global__ void Map(const int count, const ChainParams p, To* output) {
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index < count) Chain::template At<kWidth>(p, index).template As<To>().Store(output + index);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_
