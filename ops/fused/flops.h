#ifndef WEIR_OPS_FUSED_FLOPS_H_
#define WEIR_OPS_FUSED_FLOPS_H_

#include "weir/core/kernel.h"
#include "weir/core/problem.h"

namespace weir {

// Twice the multiply-adds of the convolutions and matrix products in a problem, done directly.
double CountFlops(const Problem& problem);

// The steps of a recurrence, each of which needs the one before. Any other problem has 1.
double CountRounds(const Problem& problem);

// The bytes of the operands that a kernel with these needs neither reads nor writes: what a gather
// or a slice leaves out, and what an op that works in place leaves as it is.
double CountSkippedBytes(const Problem& problem, const KernelNeeds& needs);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_FLOPS_H_
