#ifndef WEIR_OPS_CUDA_NIBBLES_H_
#define WEIR_OPS_CUDA_NIBBLES_H_

#include <optional>

#include "weir/ops/cuda/product.h"

namespace weir::cuda {

// For a product whose second factor has nibbles, which are all of it that the GPU keeps. A few rows
// read them directly, and more widen them in each run.
std::optional<Candidate> OfferNibbles(const Problem& problem, Gpu& gpu, const Product& product);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NIBBLES_H_
