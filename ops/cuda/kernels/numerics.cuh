#ifndef WEIR_OPS_CUDA_KERNELS_NUMERICS_CUH_
#define WEIR_OPS_CUDA_KERNELS_NUMERICS_CUH_

#include "weir/ops/cuda/kernels/element.cuh"
#include "weir/ops/cuda/kernels/faults.cuh"
#include "weir/ops/cuda/kernels/numerics_params.h"

namespace weir::cuda {

// Copies `x`, and reports its first element that is not finite in the words for that value.
template <typename From, typename To>
__global__ void CheckNumerics(const int count, const NotFiniteWords words, const From* x, To* y,
                              BadIndex* bad, unsigned* counters) {
  const auto copy_is_bad = [&](int i) {
    const auto value = Convert<Wide<From>>(x[i]);
    y[i] = Convert<To>(value);
    return value - value != 0;
  };
  AwaitPreviousKernel();
  FindFirstFault(gridDim.x, count, counters, copy_is_bad, [&](int i) {
    const auto value = Convert<Wide<From>>(x[i]);
    const char* text = value > 0 ? words.highest : value < 0 ? words.lowest : words.nan;
    ReportFault({BadIndex::kWorded, i, 0, 0, text}, bad);
  });
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_NUMERICS_CUH_
