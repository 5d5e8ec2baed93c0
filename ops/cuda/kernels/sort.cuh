// A bitonic sort. No two keys are equal, as each ends in a position, so the order is the stable
// one.
#ifndef WEIR_OPS_CUDA_KERNELS_SORT_CUH_
#define WEIR_OPS_CUDA_KERNELS_SORT_CUH_

#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/sort_params.h"

namespace weir::cuda {

// 32 bits to sort by, and below those a position.
using SortKey = unsigned long long;

struct alignas(16) WideSortKey {
  bool operator<(const WideSortKey& other) const {
    return order != other.order ? order < other.order : position < other.position;
  }

  unsigned long long order;
  unsigned position;
};

// Puts one pair of a step in order. place(i) is where key i is.
template <typename Place>
void OrderPair(int pair, MergeStepParams step, Place place) {
  const int low = 2 * pair - (pair & (step.gap - 1));
  auto* const first = place(low);
  auto* const second = place(step.mirrors ? low ^ (2 * step.gap - 1) : low + step.gap);
  const auto a = *first, b = *second;
  if (b < a) {
    *first = b;
    *second = a;
  }
}

// A block takes `count` keys through `step` and all the steps with smaller gaps.
template <typename Place>
void MergeInBlock(int count, MergeStepParams step, Place place) {
  for (; step.gap > 0; step = {step.gap / 2, false}) {
    for (int pair = threadIdx.x; pair < count / 2; pair += blockDim.x) OrderPair(pair, step, place);
    __syncthreads();
  }
}

// A block that has just written `count` keys sorts each run of `length` of them.
template <typename Key>
void SortInBlock(Key* keys, int count, int length) {
  __syncthreads();
  for (int gap = 1; gap < length; gap *= 2) {
    MergeInBlock(count, {gap, true}, [=](int i) { return keys + i; });
  }
}

// A block for each tile of keys. If the gap is within a tile, the remaining steps follow at once.
template <typename Key>
__global__ void MergeKeys(const MergeStepParams step, Key* keys) {
  AwaitPreviousKernel();
  if (step.gap >= kSortTile) {
    for (int pair = threadIdx.x; pair < kSortTile / 2; pair += blockDim.x) {
      OrderPair(blockIdx.x * (kSortTile / 2) + pair, step, [=](int i) { return keys + i; });
    }
    return;
  }
  Key* const tile = SharedMemory<Key>();
  keys += blockIdx.x * kSortTile;
  for (int i = threadIdx.x; i < kSortTile; i += blockDim.x) tile[i] = keys[i];
  __syncthreads();
  MergeInBlock(kSortTile, step, [=](int i) { return tile + i; });
  for (int i = threadIdx.x; i < kSortTile; i += blockDim.x) keys[i] = tile[i];
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_SORT_CUH_
