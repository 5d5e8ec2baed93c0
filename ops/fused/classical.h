// The ops of models that are no neural networks.

#ifndef WEIR_OPS_FUSED_CLASSICAL_H_
#define WEIR_OPS_FUSED_CLASSICAL_H_

#include "weir/graph/output.h"
#include "weir/ops/geometry/forest.h"

namespace weir {

// WeirTrees: from [rows, features] to [rows, targets]. A target that gets no vote is zero.
Output TreeEnsemble(const Output& x, const Trees& trees);

// WeirFindKeys: for each element, the int64 position of the last equal one in the vector `keys`, or
// -1. NaN equals NaN.
Output FindKeys(const Output& x, const Output& keys);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_CLASSICAL_H_
