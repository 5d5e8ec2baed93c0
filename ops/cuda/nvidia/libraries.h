#ifndef WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_
#define WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_

#include "weir/core/search_space.h"
#include "weir/ops/cuda/nvidia/cublas.h"
#include "weir/ops/cuda/nvidia/cudnn.h"

namespace weir::cuda {

// The LibraryOffer of a real GPU.
inline Candidates NvidiaCandidates(Gpu& gpu, const Convolution& conv) {
  static constexpr SearchSpace kCublas = {.kernel = "cublaslt", .is_library = true};
  static constexpr SearchSpace kCudnn = {.kernel = "cudnn", .is_library = true};
  return {conv.matrix_product ? AsOnlyVariant(kCublas, CublasCandidate(gpu, conv))
                              : AsOnlyVariant(kCudnn, CudnnCandidate(gpu, conv))};
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_
