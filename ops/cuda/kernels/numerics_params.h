#ifndef WEIR_OPS_CUDA_KERNELS_NUMERICS_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_NUMERICS_PARAMS_H_

namespace weir::cuda {

// The candidates for BadIndex::words.
struct NotFiniteWords {
  const char* nan;
  const char* lowest;
  const char* highest;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_NUMERICS_PARAMS_H_
