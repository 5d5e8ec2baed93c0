// The arguments of the kernels that walk along an axis.
#ifndef WEIR_OPS_CUDA_KERNELS_WALK_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_WALK_PARAMS_H_

#include "weir/ops/cuda/kernels/divisor.h"

namespace weir::cuda {

// The rows that a lane of a scan takes at a time.
inline constexpr int kRowsPerLane = 4;

// A tensor as [outer, length, inner], which has outer * inner columns. A block takes one chunk of
// the rows of some columns, and several of its threads, the lanes, share each column.
struct WalkParams {
  int columns;
  int length;
  Divisor inner;
  Divisor across;  // Neighbouring threads that have neighbouring columns. A power of two.
  Divisor lanes;   // Likewise a power of two.
  int chunk;
  int chunks;
};

struct RunningTotalParams {
  WalkParams walk;
  bool exclusive;
  bool reverse;
};

struct NonZeroParams {
  static constexpr int kMaxAxes = 30;  // Each has at least 2 elements, and all have under 2^31.

  struct Axis {
    int position = -1;
    Divisor size;
  };

  WalkParams walk;
  int rank;
  Axis axes[kMaxAxes + 1];  // Those longer than 1, from the last on. At least one is left unset.
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_WALK_PARAMS_H_
