// Finds the first bad value in an array, and leaves it for Stream::Wait to report.
#ifndef WEIR_OPS_CUDA_KERNELS_FAULTS_CUH_
#define WEIR_OPS_CUDA_KERNELS_FAULTS_CUH_

#include "weir/ops/cuda/kernels/indices_params.h"
#include "weir/ops/cuda/kernels/pack.cuh"

namespace weir::cuda {

// For one thread of a launch. An earlier kernel's report stands.
inline void ReportFault(const BadIndex& report, BadIndex* bad) {
  if (bad->kind == BadIndex::kNone) *bad = report;
}

// All threads of a launch's first `blocks` blocks call this. Between them they call is_bad(i) for
// each i below `count`, and one of them then calls report(i) for the least that was bad.
template <typename IsBad, typename Report>
void FindFirstFault(int blocks, int count, unsigned* counters, IsBad is_bad, Report report) {
  unsigned first = 0;  // The complement of a position, as the counters start as zeros.
#pragma unroll 4
  for (int i = GlobalThread(); i < count; i += blocks * blockDim.x) {
    if (is_bad(i) && first == 0) first = ~i;
  }
  if (first != 0) {
    atomicMax(counters, first);
    __threadfence();
  }
  const bool any = __syncthreads_or(first != 0);
  if (threadIdx.x != 0 || (blocks == 1 && !any)) return;
  __threadfence();
  const unsigned last = blocks - 1;
  if (atomicInc(counters + 1, last) != last) return;
  __threadfence();
  first = *static_cast<volatile unsigned*>(counters);
  if (first == 0) return;
  *counters = 0;
  report(static_cast<int>(~first));
}

// Whether this block is one of those that check the subscripts, in which case it has done so. As on
// the CPU, a fault in an earlier axis comes first.
inline bool ChecksSubscripts(const SubscriptParams& p, const void* indices, BadIndex* bad,
                             unsigned* counters) {
  if (static_cast<int>(blockIdx.x) >= p.check_blocks) return false;
  const auto inspect = [&](int turn) {
    const int axis = p.depth == 1 ? 0 : turn / p.count;
    BadIndex report = p.report;
    report.position = (turn - axis * p.count) * p.depth + axis;
    report.value = IndexAt(indices, p.wide, report.position);
    report.limit = p.sizes[axis];
    return report;
  };
  const auto is_bad = [&](int turn) {
    const BadIndex index = inspect(turn);
    return index.value >= index.limit || (index.value < 0 && index.kind != BadIndex::kId);
  };
  FindFirstFault(p.check_blocks, p.count * p.depth, counters, is_bad,
                 [&](int turn) { ReportFault(inspect(turn), bad); });
  return true;
}

// A thread's place among those of the blocks that do not check.
inline int ThreadAfterChecks(const SubscriptParams& p) {
  return static_cast<int>((blockIdx.x - p.check_blocks) * blockDim.x + threadIdx.x);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_FAULTS_CUH_
