// Weir's own convolution and matrix product: the implicit GEMM of kernels/gemm.cuh.

#ifndef WEIR_OPS_CUDA_GEMM_H_
#define WEIR_OPS_CUDA_GEMM_H_

#include "weir/ops/cuda/convolution.h"
#include "weir/ops/cuda/gemm_settings.h"
#include "weir/ops/cuda/gpu.h"

namespace weir::cuda {

Program GemmProgram(const Tiling& tiling);

Candidate GemmCandidate(Gpu& gpu, const Convolution& conv, const GemmSettings& settings);

// One for each of RankGemmSettings, in that order. The first has them all as its variants.
Candidates GemmCandidates(Gpu& gpu, const Convolution& conv);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_GEMM_H_
