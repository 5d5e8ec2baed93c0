// The arguments of the kernels that write and read a cache.

#ifndef WEIR_OPS_CUDA_KERNELS_CACHE_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_CACHE_PARAMS_H_

#include "weir/ops/cuda/kernels/indices_params.h"

namespace weir::cuda {

// The buffer is [lines, capacity, width], and the rows [lines, added, width].
struct WriteParams {
  SubscriptParams starts;
  int count;  // Of the rows' elements.
  Divisor width;
  Divisor added;
  Divisor sharing;  // The lines that have one start.
  int capacity;
};

// From one element to the next along each of three axes.
struct ThreeStrides {
  constexpr int At(int first, int second, int third) const {
    return first * strides[0] + second * strides[1] + third * strides[2];
  }

  int strides[3];
};

struct RotaryParams {
  int count;
  Divisor sizes[3];  // Of the last three axes.
  ThreeStrides tables;
  int turned;
  Divisor apart;  // The elements of a pair.
};

struct AttendParams {
  Divisor heads;
  Divisor queries;
  Divisor sharing;  // The heads of a group.
  int groups;
  int capacity;
  int positions;
  int depth;
  int width;
  // By batch, head and query.
  ThreeStrides query_strides, begin_strides, end_strides, bias_strides;
  float scale;
  float softcap;
  bool zeroes_nan;
  const float* bias;  // These two may be null.
  const float* sinks;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_CACHE_PARAMS_H_
