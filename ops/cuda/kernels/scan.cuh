// Running sums and products, and Where, whose places are a running count.
#ifndef WEIR_OPS_CUDA_KERNELS_SCAN_CUH_
#define WEIR_OPS_CUDA_KERNELS_SCAN_CUH_

#include "weir/ops/cuda/kernels/element.cuh"
#include "weir/ops/cuda/kernels/walk.cuh"

namespace weir::cuda {

// A block goes through its chunk in order, from `carry` on. It calls visit(row, before, after) with
// the running total on either side of term(row).
template <typename Total, typename Term, typename Combine, typename Visit>
void ScanChunk(const WalkParams& p, const Walker& self, Total carry, Total identity, Term term,
               Combine combine, Visit visit) {
  for (int round = self.begin; round < self.block_end; round += p.lanes.value() * kRowsPerLane) {
    const int first = round + self.lane * kRowsPerLane;
    Total terms[kRowsPerLane];
    Total own = identity;
#pragma unroll
    for (int i = 0; i < kRowsPerLane; ++i) {
      terms[i] = first + i < self.end ? term(first + i) : identity;
      own = combine(own, terms[i]);
    }
    const LaneTotals<Total> lanes = CombineLanes(p, self.lane, own, identity, combine);
    Total total = combine(carry, lanes.before);
#pragma unroll
    for (int i = 0; i < kRowsPerLane; ++i) {
      const Total before = total;
      total = combine(before, terms[i]);
      if (first + i < self.end) visit(first + i, before, total);
    }
    carry = p.lanes.value() == 1 ? total : combine(carry, lanes.all);
  }
}

// Without `visits` it leaves the total of its chunk in `totals`, which is [columns, chunks]. With
// it, it starts from those of the earlier chunks.
template <typename Total, typename Term, typename Combine, typename Visit>
void ScanInTwoPasses(const WalkParams& p, const Walker& self, bool visits, Total* totals,
                     Total identity, Term term, Combine combine, Visit visit) {
  const int first = self.has_column ? self.column * p.chunks : 0;
  if (!visits) {
    const Total all = CombineRange(p, self.lane, self.begin, self.end, identity, term, combine);
    if (self.leads()) totals[first + blockIdx.y] = all;
    return;
  }
  const auto earlier = [&](int chunk) { return totals[first + chunk]; };
  const Total carry = blockIdx.y == 0
                          ? identity
                          : CombineRange(p, self.lane, 0, blockIdx.y, identity, earlier, combine);
  ScanChunk(p, self, carry, identity, term, combine, visit);
}

// As on the CPU, integers wrap around and floats are added in float64. `y` is null in a first pass.
template <typename From, typename To, bool kMultiplies>
__global__ void RunningTotal(const RunningTotalParams p, const From* x, void* totals, To* y) {
  using Total =
      Either<Real<Wide<From>>, Either<kMultiplies, Wide<From>, double>, unsigned long long>;
  const Walker self(p.walk);
  const auto place = [&](int row) {
    return self.top + (p.reverse ? p.walk.length - 1 - row : row) * p.walk.inner.value();
  };
  AwaitPreviousKernel();
  ScanInTwoPasses(
      p.walk, self, y != nullptr, static_cast<Total*>(totals), static_cast<Total>(kMultiplies),
      [&](int row) { return Convert<Total>(x[place(row)]); },
      [](Total a, Total b) { return kMultiplies ? a * b : a + b; },
      [&](int row, Total before, Total after) {
        y[place(row)] = Convert<To>(p.exclusive ? before : after);
      });
}

// `subscripts` is null in the first pass, which only counts.
template <typename T>
__global__ void NonZero(const NonZeroParams p, const T* x, int* counts, long long* subscripts) {
  const auto write = [&](int element, int before, int after) {
    if (after == before) return;
    long long* const subscript = subscripts + static_cast<long long>(before) * p.rank;
    for (int axis = p.rank - 1, next = 0; axis >= 0; --axis) {
      Divisor::Split split = {element, 0};
      if (p.axes[next].position == axis) split = p.axes[next++].size.Divide(element);
      subscript[axis] = split.remainder;
      element = split.quotient;
    }
  };
  AwaitPreviousKernel();
  ScanInTwoPasses(
      p.walk, Walker(p.walk), subscripts != nullptr, counts, 0,
      [&](int element) { return Convert<bool>(x[element]) ? 1 : 0; },
      [](int a, int b) { return a + b; }, write);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_SCAN_CUH_
