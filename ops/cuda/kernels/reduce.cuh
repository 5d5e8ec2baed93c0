#ifndef WEIR_OPS_CUDA_KERNELS_REDUCE_CUH_
#define WEIR_OPS_CUDA_KERNELS_REDUCE_CUH_

#include "weir/ops/cuda/kernels/functions.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// The grid is [groups of results, chunks] and the output is [chunk][result]. Neighbouring threads
// take neighbouring addresses, be those values of one result or of several. Shared memory holds a
// total for each thread.
template <typename Reducer, typename In = float, typename Out = float>
__global__ void Reduce(const ReduceParams p, const In* input, Out* output) {
  using Total = decltype(Reducer::Start());
  const int thread = threadIdx.x;
  const int results = blockDim.x / p.lanes;
  const int lane = p.lanes_adjacent ? thread % p.lanes : thread / results;
  const int lane_stride = p.lanes_adjacent ? 1 : results;
  const int result =
      blockIdx.x * results + (p.lanes_adjacent ? thread / p.lanes : thread % results);
  const int begin = blockIdx.y * p.chunk;
  const int count = result < p.kept.count ? min(p.chunk, p.reduced.count - begin) : 0;
  const int start = count > 0 ? p.kept.At(result).first : 0;
  AwaitPreviousKernel();

  Total total = Reducer::Start();
#pragma unroll 4
  for (int i = lane; i < count; i += p.lanes) {
    total = Reducer::Combine(total, input[start + p.reduced.At(begin + i).first]);
  }
  Total* totals = SharedMemory<Total>() + thread;
  for (int half = p.lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) *totals = total;
    __syncthreads();
    if (lane < half) total = Reducer::Combine(total, totals[half * lane_stride]);
  }
  if (lane == 0 && result < p.kept.count) {
    output[blockIdx.y * p.kept.count + result] = Reducer::Finish(total, p.divisor);
  }
}

// Gives every thread the whole block's total. `warps` has room for a float from each warp.
template <typename Reducer>
float ReduceBlock(float total, float* warps) {
  for (int lanes = 16; lanes > 0; lanes /= 2) {
    total = Reducer::Combine(total, __shfl_xor_sync(~0U, total, lanes));
  }
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = total;
  __syncthreads();
  total = warps[0];
  for (unsigned i = 1; i < blockDim.x / 32; ++i) total = Reducer::Combine(total, warps[i]);
  return total;
}

// What a softmax needs of a row. The kernels that use it have a block for each row, and two floats
// of shared memory for each warp.
struct SoftmaxRow {
  SoftmaxRow(const float* logits, int length) {
    float* const warps = SharedMemory<float>();
    for (int i = threadIdx.x; i < length; i += blockDim.x) most = Maximum(most, logits[i]);
    most = ReduceBlock<MaxReducer>(most, warps);
    for (int i = threadIdx.x; i < length; i += blockDim.x) sum += expf(logits[i] - most);
    sum = ReduceBlock<SumReducer>(sum, warps + blockDim.x / 32);
  }

  float Share(float logit) const { return expf(logit - most) / sum; }
  float LogShare(float logit) const { return logit - most - logf(sum); }

  float most = MaxReducer::Start();
  float sum = 0;
};

template <bool kLogarithm>
__global__ void Softmax(const int length, const float* input, float* output) {
  input += blockIdx.x * length;
  output += blockIdx.x * length;
  AwaitPreviousKernel();
  const SoftmaxRow row(input, length);
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    output[i] = kLogarithm ? row.LogShare(input[i]) : row.Share(input[i]);
  }
}

template <typename Index>
__global__ void CrossEntropy(const int length, const float* logits, const Index* labels,
                             float* losses, float* backprop) {
  logits += blockIdx.x * length;
  backprop += blockIdx.x * length;
  AwaitPreviousKernel();
  const SoftmaxRow row(logits, length);
  const Index label = labels[blockIdx.x];
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    backprop[i] = row.Share(logits[i]) - (i == label ? 1 : 0);
    if (i == label) losses[blockIdx.x] = 0 - row.LogShare(logits[i]);
  }
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_REDUCE_CUH_
