// Ops in which an element's position decides its value. Each has a thread for each element.
#ifndef WEIR_OPS_CUDA_KERNELS_POSITIONAL_CUH_
#define WEIR_OPS_CUDA_KERNELS_POSITIONAL_CUH_

#include "weir/ops/cuda/kernels/element.cuh"
#include "weir/ops/cuda/kernels/faults.cuh"
#include "weir/ops/cuda/kernels/positional_params.h"

namespace weir::cuda {

// T is unsigned for integers. The product is rounded before the sum, as on the CPU.
template <typename T>
__global__ void Range(const int count, const T start, const T step, T* y) {
  const int at = GlobalThread();
  AwaitPreviousKernel();
  if (at >= count) return;
  if constexpr (kSame<T, float>) {
    y[at] = start + __fmul_rn(static_cast<float>(at), step);
  } else if constexpr (kSame<T, double>) {
    y[at] = start + __dmul_rn(at, step);
  } else {
    y[at] = start + at * step;
  }
}

template <typename On, typename Off, typename To>
__global__ void OneHot(const OneHotParams p, const void* indices, const On* on, const Off* off,
                       To* y) {
  const int at = GlobalThread();
  AwaitPreviousKernel();
  if (at >= p.count) return;
  const auto [line, inner] = p.axis.stride.Divide(at);
  const auto [outer, position] = p.axis.size.Divide(line);
  const bool is_on = IndexAt(indices, p.wide, outer * p.axis.stride.value() + inner) == position;
  y[at] = is_on ? Convert<To>(*on) : Convert<To>(*off);
}

template <typename From, typename To>
__global__ void BandPart(const BandParams p, const From* x, const void* lower, const void* upper,
                         To* y, BadIndex* bad) {
  const int at = GlobalThread();
  AwaitPreviousKernel();
  if (at >= p.count) return;
  const long long below = IndexAt(lower, p.wide, 0), above = IndexAt(upper, p.wide, 0);
  if (at == 0 && (below > p.rows.size.value() || above > p.columns.size.value())) {
    ReportFault({p.report.kind, 0, below, above, p.report.words}, bad);
  }
  const int diagonal = p.columns.PositionOf(at) - p.rows.PositionOf(at);
  const bool kept = (below < 0 || -diagonal <= below) && (above < 0 || diagonal <= above);
  y[at] = kept ? Convert<To>(x[at]) : To{};
}

// A sequence with a bad length stays as it is.
template <typename From, typename To>
__global__ void ReverseSequence(const SequenceParams p, const From* x, const void* lengths, To* y,
                                BadIndex* bad, unsigned* counters) {
  AwaitPreviousKernel();
  if (ChecksSubscripts(p.lengths, lengths, bad, counters)) return;
  const int at = ThreadAfterChecks(p.lengths);
  if (at >= p.count) return;
  const int step = p.steps.PositionOf(at);
  const int length = p.lengths.PlaceOf(lengths, p.batches.PositionOf(at));
  const int shift = step < length ? length - 1 - step - step : 0;
  y[at] = Convert<To>(x[at + shift * p.steps.stride.value()]);
}

// Puts a slice back where it came from. Here the threads are those of the slice.
template <typename From, typename To>
__global__ void Unslice(const LoopParams p, const int start, const From* slice, To* whole) {
  AwaitPreviousKernel();
  if (GlobalThread() >= p.count) return;
  const auto [from, to] = p.At(GlobalThread());
  whole[start + to] = Convert<To>(slice[from]);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_POSITIONAL_CUH_
