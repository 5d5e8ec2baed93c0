#ifndef WEIR_OPS_CUDA_KERNELS_SCATTER_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_SCATTER_PARAMS_H_

#include "weir/ops/cuda/kernels/indices_params.h"

namespace weir::cuda {

// Each subscript names the row of the output that a row of the updates goes to.
struct CombineParams {
  SubscriptParams subscripts;
  Divisor width;  // Of a row.
  int tile;       // The keys that a block sorts.
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_SCATTER_PARAMS_H_
