// The rules that convolution, pooling and their gradients share.

#ifndef WEIR_OPS_WINDOW_OPS_H_
#define WEIR_OPS_WINDOW_OPS_H_

#include <optional>
#include <vector>

#include "weir/graph/op_def.h"
#include "weir/graph/sizes.h"
#include "weir/ops/geometry/window_signature.h"

namespace weir {

// The rules of every op with a signature.
Status InferWindowOp(Inference& node);
std::optional<Size> BatchOfWindowOp(Sizes& sizes, const Node& node, int axis);
std::vector<Output> WindowOpGradient(const Backward& op);

}  // namespace weir

#endif  // WEIR_OPS_WINDOW_OPS_H_
