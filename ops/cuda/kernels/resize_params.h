#ifndef WEIR_OPS_CUDA_KERNELS_RESIZE_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_RESIZE_PARAMS_H_

#include "weir/ops/cuda/kernels/divisor.h"

namespace weir::cuda {

// How the cells of a resized image line up with those of the original, along one axis.
struct ResizedAxis {
  int original;
  int resized;
  float scale;
  float centre;  // Of a cell, from its start.
  bool corners;
};

struct ResizingParams {
  ResizedAxis vertical;
  ResizedAxis horizontal;
  // These four describe the output, which for a gradient has the original's size.
  int count;
  Divisor height;
  Divisor width;
  Divisor channels;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_RESIZE_PARAMS_H_
