#ifndef WEIR_OPS_CUDA_KERNELS_NIBBLES_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_NIBBLES_PARAMS_H_

#include "weir/ops/cuda/kernels/divisor.h"

namespace weir::cuda {

// A matrix of 4-bit weights, with the depth of each column side by side, and eight in each word.
struct NibbleParams {
  const unsigned* words;
  const float* scales;
  const float* zeros;
  int columns;
  Divisor column_words;
  Divisor block_words;  // Those that share a scale and a zero.
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_NIBBLES_PARAMS_H_
