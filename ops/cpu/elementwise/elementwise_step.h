// What the kernels of elementwise ops ask of one operation.

#ifndef WEIR_OPS_CPU_ELEMENTWISE_ELEMENTWISE_STEP_H_
#define WEIR_OPS_CPU_ELEMENTWISE_ELEMENTWISE_STEP_H_

#include <optional>

#include "weir/core/problem.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"

namespace weir::cpu {

// Null if `operation` is not such an op.
UnaryLoop UnaryLoopOf(const Problem& problem, const Operation& operation);
BinaryLoop BinaryLoopOf(const Problem& problem, const Operation& operation, Repeated repeated);

// The last argument of its UnaryLoop.
float AlphaOf(const Operation& operation);

// An expiring input that is like the output. Writing over it touches less of the cache.
std::optional<int> OverwritableInput(const Problem& problem);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_ELEMENTWISE_ELEMENTWISE_STEP_H_
