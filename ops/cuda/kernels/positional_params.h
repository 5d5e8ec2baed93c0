// The arguments of the kernels in which an element's position decides its value.
#ifndef WEIR_OPS_CUDA_KERNELS_POSITIONAL_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_POSITIONAL_PARAMS_H_

#include "weir/ops/cuda/kernels/indices_params.h"

namespace weir::cuda {

// One axis of a dense array.
struct AxisOfArray {
  Divisor size;
  Divisor stride;

  constexpr int PositionOf(int element) const {
    return size.Divide(stride.Divide(element).quotient).remainder;
  }
};

struct OneHotParams {
  int count;
  AxisOfArray axis;  // The new one.
  bool wide;
};

struct BandParams {
  int count;
  AxisOfArray rows;
  AxisOfArray columns;
  bool wide;
  BadIndex report;
};

struct SequenceParams {
  SubscriptParams lengths;
  int count;
  AxisOfArray steps;
  AxisOfArray batches;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_POSITIONAL_PARAMS_H_
