// Gathers and scatters. No result depends on the order in which threads run.
#ifndef WEIR_OPS_CUDA_KERNELS_INDICES_CUH_
#define WEIR_OPS_CUDA_KERNELS_INDICES_CUH_

#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// One block, with an int of shared memory. It completes `report`, unless `bad` has an earlier one.
template <typename Index>
__global__ void Check(const int count, BadIndex report, const Index* indices, BadIndex* bad) {
  int* const first = SharedMemory<int>();
  AwaitPreviousKernel();
  if (threadIdx.x == 0) *first = count;
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const Index index = indices[i];
    if (index >= report.limit || (index < 0 && report.kind != BadIndex::kId)) atomicMin(first, i);
  }
  __syncthreads();
  if (threadIdx.x != 0 || *first == count || bad->kind != BadIndex::kNone) return;
  report.position = *first;
  report.value = indices[*first];
  *bad = report;
}

// A thread for each element of the output, which is [batches, blocks, picks, width].
template <typename T, typename Index>
__global__ void Gather(const GatherParams p, const T* input, const Index* indices, T* output) {
  const int at = GlobalThread();
  AwaitPreviousKernel();
  if (at >= p.count) return;
  const auto [line, column] = p.width.Divide(at);
  const auto [block, pick] = p.picks.Divide(line);
  const Index row = indices[p.blocks.Divide(block).quotient * p.picks.value() + pick];
  const bool valid = row >= 0 && row < p.rows;
  output[at] = valid ? input[(block * p.rows + row) * p.width.value() + column] : T();
}

// A key is an update's row, and below that its position. One with no valid row sorts last.
using Key = unsigned long long;
constexpr Key kNoRow = ~0ULL;

// A thread for each key, of which there may be more than updates.
template <typename Index>
__global__ void MakeKeys(const ScatterParams p, const Index* indices, Key* keys) {
  const int i = GlobalThread();
  AwaitPreviousKernel();
  const Index row = i < p.updates ? indices[i] : -1;
  keys[i] = row >= 0 && row < p.rows ? static_cast<Key>(row) << 32 | i : kNoRow;
}

// Some steps of a bitonic sort, with a thread for each pair of keys.
__global__ void SortKeys(const SortParams p, Key* keys) {
  const unsigned pair = GlobalThread();
  AwaitPreviousKernel();
  for (unsigned run = p.first_run; run <= static_cast<unsigned>(p.last_run); run *= 2) {
    for (int gap = min(static_cast<int>(run / 2), p.first_gap); gap >= p.last_gap; gap /= 2) {
      const unsigned low = 2 * pair - (pair & (gap - 1));
      const Key a = keys[low], b = keys[low + gap];
      if ((a > b) == ((low & run) == 0)) {
        keys[low] = b;
        keys[low + gap] = a;
      }
      __syncthreads();
    }
  }
}

struct Replace {
  template <typename Total>
  static Total Combine(Total, float update) {
    return update;
  }
};
struct Add {
  template <typename Total>
  static Total Combine(Total a, float b) {
    return a + b;
  }
};
struct Subtract {
  template <typename Total>
  static Total Combine(Total a, float b) {
    return a - b;
  }
};

// A row with more updates is added up in float64, as on the CPU, so that it does not drift.
constexpr int kMostNarrowTerms = 128;

// A thread for each element of the sorted updates. That of a row's first update applies them all.
template <typename Combiner>
__global__ void Scatter(const ScatterParams p, const Key* keys, const float* updates, float* output,
                        const BadIndex* bad) {
  const auto [first, column] = p.width.Divide(GlobalThread());
  AwaitPreviousKernel();
  if (first >= p.updates || keys[first] == kNoRow || bad->kind != BadIndex::kNone) return;
  const Key row = keys[first] >> 32;
  if (first > 0 && keys[first - 1] >> 32 == row) return;
  float* const element = output + row * p.width.value() + column;
  const auto is_own = [&](int i) { return i < p.updates && keys[i] >> 32 == row; };
  const auto combined = [&](auto total) {
    for (int i = first; is_own(i); ++i) {
      total = Combiner::Combine(total,
                                updates[static_cast<unsigned>(keys[i]) * p.width.value() + column]);
    }
    return static_cast<float>(total);
  };
  *element = is_own(first + kMostNarrowTerms) ? combined(double{*element}) : combined(*element);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_INDICES_CUH_
