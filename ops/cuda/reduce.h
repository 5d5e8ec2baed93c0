// Reductions over any axes.

#ifndef WEIR_OPS_CUDA_REDUCE_H_
#define WEIR_OPS_CUDA_REDUCE_H_

#include <string_view>
#include <vector>

#include "weir/ops/cuda/chain.h"
#include "weir/ops/cuda/offer.h"

namespace weir::cuda {

// Folds the marked axes of a chain in one launch. `reducer` is one of kernels/reducers.cuh, and
// `second` is for one that has two results.
void AddReduction(Sequence& sequence, std::string_view reducer, const Chain& chain,
                  const std::vector<bool>& reduced, const Array& output, const Array& second = {});

bool IsReduction(const Operation& operation);

// For a problem that ends with one.
Candidates OfferReduction(const Problem& problem, const GpuContext& context);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_REDUCE_H_
