// Products with weights that stay in 4 bits.

#ifndef WEIR_OPS_CUDA_KERNELS_NIBBLES_CUH_
#define WEIR_OPS_CUDA_KERNELS_NIBBLES_CUH_

#include "weir/ops/cuda/kernels/epilogue.cuh"
#include "weir/ops/cuda/kernels/nibbles_params.h"

namespace weir::cuda {

inline Pack<float, 8> WeightsIn(const NibbleParams& p, int word) {
  const int block = p.block_words.Divide(word).quotient;
  const unsigned bits = p.words[word];
  const float scale = p.scales[block], zero = p.zeros[block];
  Pack<float, 8> weights;
#pragma unroll
  for (int i = 0; i < 8; ++i) weights[i] = (static_cast<float>(bits >> 4 * i & 15) - zero) * scale;
  return weights;
}

// A warp for each column, and blockIdx.y is the row.
template <typename T>
__global__ void MultiplyNibbles(const NibbleParams p, const Pack<T, 8>* x,
                                const EpilogueParams epilogue) {
  const int column = GlobalThread() / 32, lane = threadIdx.x % 32, row = blockIdx.y,
            words = p.column_words.value();
  AwaitPreviousKernel();
  if (column >= p.columns) return;
  float sum = 0;
  for (int k = lane; k < words; k += 32) {
    const Pack<float, 8> weights = WeightsIn(p, column * words + k),
                         factors = x[row * words + k].template As<float>();
#pragma unroll
    for (int i = 0; i < 8; ++i) sum += weights[i] * factors[i];
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0U, sum, lanes);
  if (lane == 0) StoreWithEpilogue(epilogue, Pack<float, 1>{sum}, row * p.columns + column, column);
}

template <typename T>
__global__ void WidenNibbles(const NibbleParams p, Pack<T, 8>* weights) {
  AwaitPreviousKernel();
  if (GlobalThread() < p.columns * p.column_words.value())
    weights[GlobalThread()] = WeightsIn(p, GlobalThread()).template As<T>();
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_NIBBLES_CUH_
