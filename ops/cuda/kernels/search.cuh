// The ops that rank elements. They compare keys, so ties go to the first whatever thread has it.
#ifndef WEIR_OPS_CUDA_KERNELS_SEARCH_CUH_
#define WEIR_OPS_CUDA_KERNELS_SEARCH_CUH_

#include "weir/ops/cuda/kernels/element.cuh"
#include "weir/ops/cuda/kernels/indices_params.h"
#include "weir/ops/cuda/kernels/sort.cuh"
#include "weir/ops/cuda/kernels/walk.cuh"

namespace weir::cuda {

// The keys of elements of type T.
template <typename T>
struct Ranking {
  static constexpr bool kIsWide = sizeof(T) == 8;
  using Key = Either<kIsWide, WideSortKey, SortKey>;
  using Order = Either<kIsWide, unsigned long long, unsigned>;

  static constexpr Order kSign = Order{1} << (8 * sizeof(Order) - 1);

  // Larger numbers come earlier. Both zeros come together, and NaN comes first.
  static Order OrderOf(Wide<T> x) {
    if constexpr (Real<Wide<T>>) {
      const Order bits = x == 0 ? 0 : __builtin_bit_cast(Order, x);
      return x != x ? 0 : (bits & kSign) != 0 ? bits : ~bits ^ kSign;
    } else {
      return ~static_cast<Order>(x) ^ (static_cast<T>(-1) < T{1} ? kSign : 0);
    }
  }

  static Key KeyOf(Order order, unsigned position) {
    if constexpr (kIsWide) {
      return {order, position};
    } else {
      return SortKey{order} << 32 | position;
    }
  }

  static int PositionOf(Key key) {
    if constexpr (kIsWide) {
      return static_cast<int>(key.position);
    } else {
      return static_cast<int>(key);
    }
  }

  static Key Last() { return KeyOf(~Order{0}, ~0U); }
  static Key Earlier(Key a, Key b) { return b < a ? b : a; }
};

// It reads `x`, or else the keys that a first pass left for each chunk. It writes `positions`, or
// else those keys.
template <typename T>
__global__ void ArgExtreme(const WalkParams p, const bool lowest, const bool wide, const T* x,
                           typename Ranking<T>::Key* keys, void* positions) {
  using R = Ranking<T>;
  using Key = typename R::Key;
  const Walker self(p);
  const auto key_at = [&](int row) {
    const int at = self.top + row * p.inner.value();
    if (x == nullptr) return keys[at];
    Wide<T> value = Convert<Wide<T>>(x[at]);
    if constexpr (Real<Wide<T>>) {
      // NaN is passed over, as the worst infinity is.
      if (value != value) value = __uint_as_float(lowest ? 0x7f800000U : 0xff800000U);
    }
    return R::KeyOf(lowest ? ~R::OrderOf(value) : R::OrderOf(value), row);
  };
  AwaitPreviousKernel();
  const Key best = CombineRange(p, self.lane, self.begin, self.end, R::Last(), key_at,
                                [](Key a, Key b) { return R::Earlier(a, b); });
  if (!self.leads()) return;
  if (positions == nullptr) {
    keys[self.column * p.chunks + blockIdx.y] = best;
  } else {
    SetIndex(positions, wide, self.column, R::PositionOf(best));
  }
}

// Leaves the first `kept` keys of each part at its front, in order. Of two sorted runs, the earlier
// of each key and its mirror image are the first half of both, and need only one merge.
template <typename R>
void KeepFirstKeys(const TopPassParams& p, typename R::Key* tile) {
  const int kept = p.kept.value();
  SortInBlock(tile, p.tile, kept);
  for (int apart = kept, count = p.tile / 2; apart < p.span.value(); apart *= 2, count /= 2) {
    const auto place = [&](int i) {
      const auto [run, rank] = p.kept.Divide(i);
      return tile + run * 2 * apart + rank;
    };
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      auto* const own = place(i);
      *own = R::Earlier(*own, own[apart + kept - 1 - 2 * (i & (kept - 1))]);
    }
    __syncthreads();
    MergeInBlock(count, {kept / 2, false}, place);
  }
}

// It reads the keys `from`, or else `x`. It writes the keys `to`, or else the op's results.
template <typename T, typename Value>
__global__ void TopPass(const TopPassParams p, const T* x, const typename Ranking<T>::Key* from,
                        typename Ranking<T>::Key* to, Value* values, void* positions) {
  using R = Ranking<T>;
  auto* const tile = SharedMemory<typename R::Key>();
  const int parts = p.span.Divide(p.tile).quotient;
  const int first_part = blockIdx.x * parts;
  AwaitPreviousKernel();
  for (int i = threadIdx.x; i < p.tile; i += blockDim.x) {
    const auto [own_part, offset] = p.span.Divide(i);
    const auto [row, part] = p.parts.Divide(first_part + own_part);
    const int column = part * p.span.value() + offset;
    if (row >= p.rows || column >= p.length) {
      tile[i] = R::Last();
    } else if (from != nullptr) {
      tile[i] = from[row * p.length + column];
    } else {
      tile[i] = R::KeyOf(R::OrderOf(Convert<Wide<T>>(x[row * p.length + column])), column);
    }
  }
  KeepFirstKeys<R>(p, tile);
  for (int i = threadIdx.x; i < parts * p.kept.value(); i += blockDim.x) {
    const auto [own_part, rank] = p.kept.Divide(i);
    const auto [row, part] = p.parts.Divide(first_part + own_part);
    if (row >= p.rows) return;
    const auto key = tile[own_part * p.span.value() + rank];
    const int column = part * p.kept.value() + rank;
    if (to != nullptr) {
      to[row * p.parts.value() * p.kept.value() + column] = key;
    } else if (column < p.k) {
      values[row * p.k + column] = Convert<Value>(x[row * p.columns + R::PositionOf(key)]);
      SetIndex(positions, p.wide, row * p.k + column, R::PositionOf(key));
    }
  }
}

template <typename T>
__global__ void InTopK(const WalkParams p, const bool wide, const T* scores, const void* targets,
                       const void* k, bool* found) {
  constexpr long long kNotFinite = 1LL << 32;  // More than any count of higher scores.
  const Walker self(p);
  AwaitPreviousKernel();
  const long long target = self.has_column ? IndexAt(targets, wide, self.column) : -1;
  const bool valid = target >= 0 && target < p.length;
  const float own = valid ? Convert<float>(scores[self.top + target]) : 0;
  const auto term = [&](int i) -> long long {
    const float score = Convert<float>(scores[self.top + i]);
    return score - score != 0 ? kNotFinite : score > own;
  };
  const long long higher = CombineRange(p, self.lane, self.begin, self.end, 0LL, term,
                                        [](long long a, long long b) { return a + b; });
  if (self.leads())
    found[self.column] = valid && higher < kNotFinite && higher < IndexAt(k, wide, 0);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_SEARCH_CUH_
