// Weir's own convolution and matrix product: the implicit GEMM of kernels/gemm.cuh.

#ifndef WEIR_OPS_CUDA_GEMM_H_
#define WEIR_OPS_CUDA_GEMM_H_

#include <functional>

#include "weir/ops/cuda/gemm_settings.h"
#include "weir/ops/cuda/product.h"

namespace weir::cuda {

Program GemmProgram(const Tiling& tiling);

// It first converts a factor that is not stored as the product's math reads it.
void AddGemm(Sequence& sequence, Product product, const GemmSettings& settings);
void AddGemm(Sequence& sequence, const Product& product);  // By the cost rule.

// One for each of RankGemmSettings, in that order. The first has them all as its variants. `build`
// adds `typical`, or products much like it.
Candidates GemmCandidates(const Problem& problem, Gpu& gpu, const Product& typical,
                          const std::function<void(Sequence&, const GemmSettings&)>& build);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_GEMM_H_
