// Which unknown sizes are one and the same, as the batch is on both sides of a residual connection.

#ifndef WEIR_OPS_SAME_SIZE_H_
#define WEIR_OPS_SAME_SIZE_H_

#include <span>

#include "weir/graph/node.h"

namespace weir {

// Whether `x` is sure to have the size, along an axis that is counted from the end, to which
// `operands` broadcast. It follows the sizes back through the nodes that pass them on, so it takes
// for granted that a run which feeds one of those gives it the size that it would have had.
bool SetsBroadcastSize(Value x, std::span<const Value> operands, int axis);

}  // namespace weir

#endif  // WEIR_OPS_SAME_SIZE_H_
