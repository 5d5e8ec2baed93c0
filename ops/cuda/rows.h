// Softmax, cross-entropy and layer norm.

#ifndef WEIR_OPS_CUDA_ROWS_H_
#define WEIR_OPS_CUDA_ROWS_H_

#include "weir/ops/cuda/chain.h"
#include "weir/ops/cuda/offer.h"

namespace weir::cuda {

// Along the last axis.
void AddSoftmax(Sequence& sequence, const Chain& logits, bool zero_nan, const Array& output);

// Stores the largest of each row in the float32 `peaks`, and subtracts it unless it is infinite.
void AddLessPeaks(Sequence& sequence, const Chain& x, const Array& peaks, const Array& output);

bool RewritesRows(const Operation& operation);

// For a problem that ends with such an operation.
Candidates OfferRows(const Problem& problem, const GpuContext& context);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_ROWS_H_
