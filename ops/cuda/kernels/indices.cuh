// Gathers, and the check of indices by itself.
#ifndef WEIR_OPS_CUDA_KERNELS_INDICES_CUH_
#define WEIR_OPS_CUDA_KERNELS_INDICES_CUH_

#include "weir/ops/cuda/kernels/element.cuh"
#include "weir/ops/cuda/kernels/faults.cuh"

namespace weir::cuda {

__global__ void CheckIndices(const SubscriptParams p, const void* indices, BadIndex* bad,
                             unsigned* counters) {
  AwaitPreviousKernel();
  ChecksSubscripts(p, indices, bad, counters);
}

// After the blocks that check, a thread for each pack of the output. A bad index gives zeros.
template <typename From, typename To, int kWidth>
__global__ void Gather(const PickParams p, const Pack<From, kWidth>* input, const void* indices,
                       Pack<To, kWidth>* output, BadIndex* bad, unsigned* counters) {
  AwaitPreviousKernel();
  if (ChecksSubscripts(p.subscripts, indices, bad, counters)) return;
  const int at = ThreadAfterChecks(p.subscripts);
  if (at >= p.count) return;
  const auto [line, column] = p.width.Divide(at);
  const auto [block, pick] = p.picks.Divide(line);
  const int batch = p.blocks.Divide(block).quotient;
  const int row = p.subscripts.PlaceOf(indices, batch * p.picks.value() + pick);
  Pack<From, kWidth> picked = {};
  if (row >= 0) picked = input[(block * p.rows + row) * p.width.value() + column];
  Pack<To, kWidth> converted;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) converted[i] = Convert<To>(picked[i]);
  output[at] = converted;
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_INDICES_CUH_
