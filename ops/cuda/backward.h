#ifndef WEIR_OPS_CUDA_BACKWARD_H_
#define WEIR_OPS_CUDA_BACKWARD_H_

#include "weir/ops/cuda/convolution.h"
#include "weir/ops/cuda/gpu.h"

namespace weir::cuda {

// For a gradient of a convolution in which no tensor is empty. Each is made of convolutions of
// operands that are first rearranged, and so there is a candidate for each setting of the GEMM.
Candidates BackwardCandidates(const Problem& problem, Gpu& gpu, const Convolution& conv);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_BACKWARD_H_
