#ifndef WEIR_OPS_CUDA_KERNELS_REDUCE_CUH_
#define WEIR_OPS_CUDA_KERNELS_REDUCE_CUH_

#include "weir/ops/cuda/kernels/arrival.cuh"
#include "weir/ops/cuda/kernels/chain.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"

namespace weir::cuda {

template <typename Out>
void StoreResult(auto result, int index, Out* output, Out*) {
  output[index] = Convert<Out>(result);
}
template <typename Out, typename T>
void StoreResult(Two<T> result, int index, Out* first, Out* second) {
  first[index] = Convert<Out>(result.first);
  second[index] = Convert<Out>(result.second);
}

// The grid is [groups of results, chunks]. Neighbouring threads take neighbouring packs, which with
// kAcross hold a value for each of several results, and otherwise several values of one. Shared
// memory has room for every thread's totals. With several chunks each block leaves its totals in
// `partials`, and the last to finish folds them in order.
template <typename Reducer, typename Chain, typename Out, int kWidth, bool kAcross>
__global__ void Reduce(const ReduceParams r, const ChainParams p, Out* output, Out* second,
                       typename Reducer::Total* partials, unsigned* arrivals) {
  using Total = typename Reducer::Total;
  constexpr int kResults = kAcross ? kWidth : 1;
  constexpr int kStep = kWidth / kResults;
  const int thread = threadIdx.x;
  const int side = blockDim.x / r.lanes;
  const int lane = kAcross ? thread / side : thread % r.lanes;
  const int result = (blockIdx.x * side + (kAcross ? thread % side : thread / r.lanes)) * kResults;
  const bool has_result = result < r.kept.count;

  Total totals[kResults];
  const auto each = [](auto step) {
#pragma unroll
    for (int k = 0; k < kResults; ++k) step(k);
  };
  const auto start = [&] { each([&](int k) { totals[k] = Reducer::Start(); }); };
  const auto add = [&](int k, Total total) { totals[k] = Reducer::Combine(totals[k], total); };
  const auto fold_into_first_lane = [&] {
    Total* const own = SharedMemory<Total>() + thread;
    for (int half = r.lanes / 2; half > 0; half /= 2) {
      if (lane >= half && lane < 2 * half) each([&](int k) { own[k * blockDim.x] = totals[k]; });
      __syncthreads();
      if (lane < half)
        each([&](int k) { add(k, own[k * blockDim.x + half * (kAcross ? side : 1)]); });
    }
  };

  const int begin = blockIdx.y * r.chunk;
  const int count = has_result ? min(r.chunk, r.reduced.count - begin) : 0;
  const int first = count > 0 ? r.kept.At(result).first : 0;
  AwaitPreviousKernel();
  start();
#pragma unroll 2
  for (int i = lane * kStep; i < count; i += r.lanes * kStep) {
    const auto values = Chain::template At<kWidth>(p, first + r.reduced.At(begin + i).first);
#pragma unroll
    for (int k = 0; k < kWidth; ++k) add(k % kResults, Reducer::Of(values[k]));
  }
  fold_into_first_lane();

  if (const int chunks = gridDim.y; chunks > 1) {
    partials += result;
    if (lane == 0 && has_result)
      each([&](int k) { partials[blockIdx.y * r.kept.count + k] = totals[k]; });
    if (!ArrivesLast(arrivals + blockIdx.x)) return;
    start();
    for (int i = lane; has_result && i < chunks; i += r.lanes) {
      each([&](int k) { add(k, partials[i * r.kept.count + k]); });
    }
    fold_into_first_lane();
  }
  if (lane != 0 || !has_result) return;
  each([&](int k) {
    StoreResult(Reducer::Finish(totals[k], r.reduced.count), result + k, output, second);
  });
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_REDUCE_CUH_
