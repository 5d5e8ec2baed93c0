// Activations that rewrites make of their pieces, so that a device can take each as one.

#ifndef WEIR_OPS_FUSED_ACTIVATIONS_H_
#define WEIR_OPS_FUSED_ACTIVATIONS_H_

#include "weir/graph/output.h"

namespace weir {

// x * sigmoid(x), as _Swish.
Output Swish(const Input& x);

// x clamped to [0, 1], as _Saturate. A hard sigmoid is that after an affine map, which folds into
// the layer before.
Output Saturate(const Input& x);

// x * Saturate(x / 6 + 1 / 2), as _HardSwish.
Output HardSwish(const Input& x);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_ACTIVATIONS_H_
