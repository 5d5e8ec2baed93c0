// The microkernels of elementwise ops, for the best instruction set of this machine.

#ifndef WEIR_OPS_CPU_SIMD_ELEMENTWISE_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_ELEMENTWISE_LOOPS_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "weir/core/dtype.h"
#include "weir/core/status.h"

namespace weir::cpu {

// y[i] = f(x[i]) for `count` elements. `y` may be `x`. Only some ops have a use for `alpha`.
using UnaryLoop = void (*)(const void* x, void* y, size_t count, float alpha);

// y[i] = f(a[i], b[i]) for `count` elements, which are bools if f compares. `y` may be an operand
// that has its dtype and is not repeated.
using BinaryLoop = void (*)(const void* a, const void* b, void* y, size_t count);

// Which operand of a binary loop is one element, used for every i.
enum class Repeated { kNeither, kFirst, kSecond };

// The ops that have loops.
std::vector<std::string_view> UnaryLoopOps();
std::vector<std::string_view> BinaryLoopOps();

// These are null if `op` has no loop for `dtype`. No op has one for the halves.
UnaryLoop FindUnaryLoop(std::string_view op, DType dtype);
BinaryLoop FindBinaryLoop(std::string_view op, DType dtype, Repeated repeated);

// y[i] = condition[i] ? a[i] : b[i], for any dtype but kString. `y` may be `a` or `b`.
using SelectLoop = void (*)(const void* condition, const void* a, const void* b, void* y,
                            size_t count);
SelectLoop FindSelectLoop(DType dtype);

// Says what is wrong with the second operand of a binary op, if anything: an integer divisor may be
// zero, for example. The loops must not be given such values. Null if every value is valid.
using OperandCheck = Status (*)(const void* b, size_t count);
OperandCheck FindOperandCheck(std::string_view op, DType dtype);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_ELEMENTWISE_LOOPS_H_
