// Which unknown sizes are one and the same, as the batch is on both sides of a residual connection.

#ifndef WEIR_OPS_SAME_SIZE_H_
#define WEIR_OPS_SAME_SIZE_H_

#include <span>

#include "weir/graph/node.h"

namespace weir {

// Whether `x` is sure to have the size, along an axis that is counted from the end, to which
// `operands` broadcast. It follows the sizes back through the nodes that pass them on, so the
// answer does not hold for a run that feeds one of those.
bool SetsBroadcastSize(Value x, std::span<const Value> operands, int axis);

}  // namespace weir

#endif  // WEIR_OPS_SAME_SIZE_H_
