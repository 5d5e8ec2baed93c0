#ifndef WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_
#define WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_

#include "weir/ops/cuda/nvidia/cublas.h"
#include "weir/ops/cuda/nvidia/cudnn.h"

namespace weir::cuda {

// The LibraryOffer of a real GPU.
inline Candidates NvidiaCandidates(Gpu& gpu, const Convolution& conv) {
  if (conv.matrix_product) return {CublasCandidate(gpu, conv)};
  if (conv.filter != nullptr) return {CudnnCandidate(gpu, conv)};
  return {};
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_
