// The arguments of the kernels that sort.
#ifndef WEIR_OPS_CUDA_KERNELS_SORT_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_SORT_PARAMS_H_

#include "weir/ops/cuda/kernels/divisor.h"

namespace weir::cuda {

// The most keys that a block sorts in its shared memory. At 16 bytes each they fit in the 48 KiB
// that any kernel may have.
inline constexpr int kSortTile = 2048;

// A step of a bitonic merge orders the keys that are `gap` apart. The first step of two sorted runs
// instead pairs each key with its mirror image, so that no run need be in falling order.
struct MergeStepParams {
  int gap;
  bool mirrors;
};

// One pass of TopK cuts each row into parts, and keeps the best of each part in order.
struct TopPassParams {
  int rows;
  int length;  // Of a row that it reads.
  Divisor parts;
  Divisor span;  // Of a part. This and the next two are powers of two.
  Divisor kept;
  int tile;     // The keys that a block holds, which are whole parts.
  int columns;  // Of the op's input.
  int k;
  bool wide;  // Whether the op's indices are int64.
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_SORT_PARAMS_H_
