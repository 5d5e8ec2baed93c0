#ifndef WEIR_OPS_SWISH_H_
#define WEIR_OPS_SWISH_H_

#include "weir/graph/output.h"

namespace weir {

// x * sigmoid(x), as the op _Swish. Only rewrites make it, because TensorFlow has no such op.
Output Swish(const Input& x);

}  // namespace weir

#endif  // WEIR_OPS_SWISH_H_
