#ifndef WEIR_OPS_SWISH_H_
#define WEIR_OPS_SWISH_H_

#include "weir/graph/output.h"

namespace weir {

// Only rewrites make these, because TensorFlow has no such ops.

// x * sigmoid(x), as _Swish.
Output Swish(const Input& x);

// x clamped to [0, 1], as _Saturate. A hard sigmoid is that after an affine map, which folds into
// the layer before. This and the next take float32, and only the CPU runs them.
Output Saturate(const Input& x);

// x * Saturate(x / 6 + 1 / 2), as _HardSwish.
Output HardSwish(const Input& x);

}  // namespace weir

#endif  // WEIR_OPS_SWISH_H_
