// The microkernels of elementwise ops, for the best instruction set of this machine.

#ifndef WEIR_OPS_CPU_ELEMENTWISE_LOOPS_H_
#define WEIR_OPS_CPU_ELEMENTWISE_LOOPS_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "weir/core/dtype.h"

namespace weir::cpu {

// y[i] = f(x[i]) for `count` elements. `y` may be `x`. Only some ops have a use for `alpha`.
using UnaryLoop = void (*)(const void* x, void* y, size_t count, float alpha);

// y[i] = f(a[i], b[i]) for `count` elements. `y` may be either operand, unless that is repeated.
using BinaryLoop = void (*)(const void* a, const void* b, void* y, size_t count);

// Which operand of a binary loop is one element, used for every i.
enum class Repeated { kNeither, kFirst, kSecond };

// The ops that have loops.
std::vector<std::string_view> UnaryLoopOps();
std::vector<std::string_view> BinaryLoopOps();

// These are null if `op` has no loop for `dtype`. No op has one for the halves.
UnaryLoop FindUnaryLoop(std::string_view op, DType dtype);
BinaryLoop FindBinaryLoop(std::string_view op, DType dtype, Repeated repeated);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_ELEMENTWISE_LOOPS_H_
