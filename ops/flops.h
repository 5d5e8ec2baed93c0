#ifndef WEIR_OPS_FLOPS_H_
#define WEIR_OPS_FLOPS_H_

#include "weir/core/problem.h"

namespace weir {

// Twice the multiply-adds of the convolutions and matrix products in a problem, done directly.
double CountFlops(const Problem& problem);

}  // namespace weir

#endif  // WEIR_OPS_FLOPS_H_
