// Scatters and unsorted segments. No result depends on the order in which threads run.
#ifndef WEIR_OPS_CUDA_KERNELS_SCATTER_CUH_
#define WEIR_OPS_CUDA_KERNELS_SCATTER_CUH_

#include "weir/ops/cuda/kernels/element.cuh"
#include "weir/ops/cuda/kernels/faults.cuh"
#include "weir/ops/cuda/kernels/scatter_params.h"
#include "weir/ops/cuda/kernels/sort.cuh"

namespace weir::cuda {

// A key is an update's row, and below that its position. One with no valid row sorts last.
constexpr SortKey kNoRow = ~0ULL;

// After the blocks that check, a block for each tile of keys. There may be more than updates.
__global__ void SortUpdates(const CombineParams p, const void* indices, SortKey* keys,
                            BadIndex* bad, unsigned* counters) {
  AwaitPreviousKernel();
  if (ChecksSubscripts(p.subscripts, indices, bad, counters)) return;
  SortKey* const tile = SharedMemory<SortKey>();
  const int first = (blockIdx.x - p.subscripts.check_blocks) * p.tile;
  for (int i = threadIdx.x; i < p.tile; i += blockDim.x) {
    const int row = first + i < p.subscripts.count ? p.subscripts.PlaceOf(indices, first + i) : -1;
    tile[i] = row >= 0 ? static_cast<SortKey>(row) << 32 | (first + i) : kNoRow;
  }
  SortInBlock(tile, p.tile, p.tile);
  for (int i = threadIdx.x; i < p.tile; i += blockDim.x) keys[first + i] = tile[i];
}

template <typename T>
__global__ void ClearSegments(const int count, const T value, T* output) {
  AwaitPreviousKernel();
  if (GlobalThread() < count) output[GlobalThread()] = value;
}

enum class Combining { kReplace, kAdd, kSubtract, kMultiply, kMaximum, kMinimum };

// Integers wrap around, and NaN wins a maximum or a minimum.
template <Combining kHow, typename T>
T Combined(T a, T b) {
  using Number = Either<Real<T>, T, unsigned long long>;
  const auto x = static_cast<Number>(a), y = static_cast<Number>(b);
  if constexpr (kHow == Combining::kAdd) return static_cast<T>(x + y);
  if constexpr (kHow == Combining::kSubtract) return static_cast<T>(x - y);
  if constexpr (kHow == Combining::kMultiply) return static_cast<T>(x * y);
  return a != a || (kHow == Combining::kMaximum ? a > b : a < b) ? a : b;
}

// The end of the keys that have the row of keys[first]. Most rows have few, so it gallops.
inline int EndOfRow(const SortKey* keys, int first, int count) {
  const auto is_own = [&](int i) { return i < count && keys[i] >> 32 == keys[first] >> 32; };
  int last = first;
  int leap = 1;
  for (; is_own(last + leap); leap *= 2) last += leap;
  for (leap /= 2; leap > 0; leap /= 2) last += is_own(last + leap) ? leap : 0;
  return last + 1;
}

// A row with more updates is added up in float64, as on the CPU, so that it does not drift.
constexpr int kMostNarrowTerms = 128;

// A thread for each element of the sorted updates. That of a row's first update applies them all.
template <Combining kHow, typename From, typename To>
__global__ void Scatter(const CombineParams p, const SortKey* keys, const From* updates, To* output,
                        const BadIndex* bad) {
  const Divisor::Split at = p.width.Divide(GlobalThread());
  const int first = at.quotient;
  AwaitPreviousKernel();
  if (first >= p.subscripts.count || keys[first] == kNoRow || bad->kind != BadIndex::kNone) return;
  const SortKey row = keys[first] >> 32;
  if (first > 0 && keys[first - 1] >> 32 == row) return;
  const int end = EndOfRow(keys, first, p.subscripts.count);
  To& element = output[row * p.width.value() + at.remainder];
  const auto update = [&](int i) {
    return updates[static_cast<unsigned>(keys[i]) * p.width.value() + at.remainder];
  };
  if constexpr (kHow == Combining::kReplace) {
    element = update(end - 1);
  } else {
    const auto combine = [&](auto total) {
    // Many loads are then under way at once, though the arithmetic must go in order.
#pragma unroll 16
      for (int i = first; i < end; ++i) {
        total = Combined<kHow>(total, Convert<decltype(total)>(update(i)));
      }
      element = Convert<To>(total);
    };
    constexpr bool kSums = kHow == Combining::kAdd || kHow == Combining::kSubtract;
    if constexpr (kSums && kSame<Wide<To>, float>) {
      if (end - first > kMostNarrowTerms) return combine(Convert<double>(element));
    }
    combine(Convert<Wide<To>>(element));
  }
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_SCATTER_CUH_
