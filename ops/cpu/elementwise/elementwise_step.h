// What the kernels of elementwise ops ask of one operation.

#ifndef WEIR_OPS_CPU_ELEMENTWISE_ELEMENTWISE_STEP_H_
#define WEIR_OPS_CPU_ELEMENTWISE_ELEMENTWISE_STEP_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "weir/core/problem.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"

namespace weir::cpu {

// Null if `operation` is not such an op.
UnaryLoop UnaryLoopOf(const Problem& problem, const Operation& operation);
BinaryLoop BinaryLoopOf(const Problem& problem, const Operation& operation, Repeated repeated);

// y = f(a, b) for `count` elements of an op on quantised bytes, which may have no use for `b`.
using ByteStep = std::function<void(const void* a, const void* b, void* y, int64_t count)>;
inline constexpr std::string_view kByteOps[] = {"_AddBytes", "_Dequantize", "_LookUp", "_MulBytes",
                                                "_Quantize"};
ByteStep ByteStepOf(const Operation& operation);

// The last argument of its UnaryLoop.
float AlphaOf(const Operation& operation);

// An expiring input that is like the output. Writing over it touches less of the cache.
std::optional<int> OverwritableInput(const Problem& problem);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_ELEMENTWISE_ELEMENTWISE_STEP_H_
