// The arguments of the kernels that read indices.
#ifndef WEIR_OPS_CUDA_KERNELS_INDICES_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_INDICES_PARAMS_H_

#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// An element of an array of int64 if `wide`, and else of int32. The width is no template argument,
// as a branch that all threads take alike costs less than compiling each kernel twice.
inline long long IndexAt(const void* indices, bool wide, int i) {
  return wide ? static_cast<const long long*>(indices)[i] : static_cast<const int*>(indices)[i];
}

inline void SetIndex(void* indices, bool wide, int i, int value) {
  if (wide) {
    static_cast<long long*>(indices)[i] = value;
  } else {
    static_cast<int*>(indices)[i] = value;
  }
}

// An array of indices, [count, depth], each row of which names a place in axes of some sizes.
struct SubscriptParams {
  static constexpr int kMaxDepth = 16;

  int count;
  int depth;
  bool wide;
  int check_blocks;  // How many of a launch's first blocks check them. It may be 0.
  BadIndex report;
  long long sizes[kMaxDepth];

  // The row-major place that subscript `i` names, or -1 if it is out of range.
  int PlaceOf(const void* indices, int i) const {
    unsigned place = 0;
    for (int axis = 0; axis < depth; ++axis) {
      const long long index = IndexAt(indices, wide, i * depth + axis);
      if (index < 0 || index >= sizes[axis]) return -1;
      place = place * static_cast<unsigned>(sizes[axis]) + static_cast<unsigned>(index);
    }
    return static_cast<int>(place);
  }
};

// The input is [batches, blocks, rows, width] and the output [batches, blocks, picks, width]. The
// width is in packs.
struct PickParams {
  SubscriptParams subscripts;
  int count;  // Of the output's packs.
  Divisor width;
  Divisor picks;
  Divisor blocks;
  int rows;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_INDICES_PARAMS_H_
