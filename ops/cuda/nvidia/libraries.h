#ifndef WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_
#define WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_

#include "weir/ops/cuda/nvidia/cublas.h"
#include "weir/ops/cuda/nvidia/cudnn.h"

namespace weir::cuda {

// The LibraryOffer of a real GPU.
inline Candidates NvidiaCandidates(Gpu& gpu, const Convolution& conv) {
  return {conv.matrix_product ? CublasCandidate(gpu, conv) : CudnnCandidate(gpu, conv)};
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_LIBRARIES_H_
