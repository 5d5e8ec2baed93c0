// How the threads of a block share the columns of a walk.
#ifndef WEIR_OPS_CUDA_KERNELS_WALK_CUH_
#define WEIR_OPS_CUDA_KERNELS_WALK_CUH_

#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/walk_params.h"

namespace weir::cuda {

// A thread's place. One beyond the last column has no rows to read, but must meet the others.
struct Walker {
  explicit Walker(const WalkParams& p) {
    const auto [rest, offset] = p.across.Divide(threadIdx.x);
    const auto [group, own_lane] = p.lanes.Divide(rest);
    lane = own_lane;
    column = blockIdx.x * p.lanes.Divide(blockDim.x).quotient + group * p.across.value() + offset;
    has_column = column < p.columns;
    const auto [outer, inner] = p.inner.Divide(has_column ? column : 0);
    top = outer * p.length * p.inner.value() + inner;
    begin = blockIdx.y * p.chunk;
    block_end = begin + min(p.chunk, p.length - begin);
    end = has_column ? block_end : begin;
  }

  // Whether it is the one to write a column's result.
  bool leads() const { return has_column && lane == 0; }

  int lane;
  int column;
  bool has_column;
  int top;  // The column's element in row 0.
  int begin;
  int end;
  int block_end;
};

template <typename T>
struct LaneTotals {
  T before;  // Of the column's earlier lanes.
  T all;
};

// All threads of a block call this. It needs shared memory for two values of each.
template <typename T, typename Combine>
LaneTotals<T> CombineLanes(const WalkParams& p, int lane, T value, T identity, Combine combine) {
  const int lanes = p.lanes.value(), across = p.across.value();
  if (lanes == 1) return {identity, value};
  T* now = SharedMemory<T>() + threadIdx.x;
  T* next = now + blockDim.x;
  *now = value;
  __syncthreads();
  for (int distance = 1; distance < lanes; distance *= 2) {
    if (lane >= distance) value = combine(now[-distance * across], value);
    T* const written = next;
    *written = value;
    next = now;
    now = written;
    __syncthreads();
  }
  const LaneTotals<T> totals = {lane > 0 ? now[-across] : identity,
                                now[(lanes - 1 - lane) * across]};
  __syncthreads();
  return totals;
}

// Gives each lane of a column the combination of term(i) for all i in [begin, end), in an order
// that is fixed but is not that of i.
template <typename T, typename Term, typename Combine>
T CombineRange(const WalkParams& p, int lane, int begin, int end, T identity, Term term,
               Combine combine) {
  T own = identity;
#pragma unroll 4
  for (int i = begin + lane; i < end; i += p.lanes.value()) own = combine(own, term(i));
  return CombineLanes(p, lane, own, identity, combine).all;
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_WALK_CUH_
