// How the operands of elementwise ops line up with their results, for any device.

#ifndef WEIR_OPS_GEOMETRY_BROADCAST_H_
#define WEIR_OPS_GEOMETRY_BROADCAST_H_

#include <cstdint>
#include <vector>

#include "weir/core/problem.h"

namespace weir {

// The shape with which input `position` of `operation` broadcasts by NumPy's rules. That is its
// own, except for a vector that BiasAdd or Select lays along another axis than the last.
Shape BroadcastingShape(const Problem& problem, const Operation& operation, int position);

// The axes of the result along which `shape` has the size 1, or no size, when it broadcasts with
// `other`. As in TensorFlow, there are none if the two are equal.
std::vector<int64_t> StretchedAxes(const Shape& shape, const Shape& other);

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_BROADCAST_H_
