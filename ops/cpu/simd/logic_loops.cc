// The vector loops of comparisons and of bits. Bools come here as uint8.

#include "weir/ops/cpu/simd/loop_tables.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/logic_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/formula-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

constexpr DTypeSet kBytes = {kUInt8};

constexpr LoopRow<BinaryLoops> kBinaryRows[] = {
    {"BitwiseAnd", WEIR_BINARY(kIntegers, hn::And(a, b))},
    {"BitwiseOr", WEIR_BINARY(kIntegers, hn::Or(a, b))},
    {"BitwiseXor", WEIR_BINARY(kIntegers, hn::Xor(a, b))},
    {"Equal", WEIR_BINARY(kNumbers, hn::Eq(a, b))},
    {"Less", WEIR_BINARY(kNumbers, hn::Lt(a, b))},
    {"LessEqual", WEIR_BINARY(kNumbers, hn::Le(a, b))},
    {"LogicalAnd", WEIR_BINARY(kBytes, hn::And(a, b))},
    {"LogicalOr", WEIR_BINARY(kBytes, hn::Or(a, b))},
    // Highway's Ne is false for NaN.
    {"NotEqual", WEIR_BINARY(kNumbers, hn::Not(hn::Eq(a, b)))},
};

LoopTable Table() { return {.binary = kBinaryRows}; }

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(Table);

LoopTable LogicLoops(DType dtype) { return WEIR_DISPATCH(Table, dtype)(); }

}  // namespace weir::cpu
#endif
