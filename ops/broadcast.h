// How the operands of elementwise ops line up with their results, for any device.

#ifndef WEIR_OPS_BROADCAST_H_
#define WEIR_OPS_BROADCAST_H_

#include "weir/core/problem.h"

namespace weir {

// The shape with which input `position` of `operation` broadcasts by NumPy's rules. That is its
// own, except for a vector that BiasAdd or Select lays along another axis than the last.
Shape BroadcastingShape(const Problem& problem, const Operation& operation, int position);

}  // namespace weir

#endif  // WEIR_OPS_BROADCAST_H_
