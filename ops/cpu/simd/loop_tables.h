// The tables behind elementwise_loops.h. Each file of loops has its own.

#ifndef WEIR_OPS_CPU_SIMD_LOOP_TABLES_H_
#define WEIR_OPS_CPU_SIMD_LOOP_TABLES_H_

#include <array>
#include <span>
#include <string_view>

#include "weir/ops/cpu/simd/elementwise_loops.h"

namespace weir::cpu {

// One for each value of Repeated.
using BinaryLoops = std::array<BinaryLoop, 3>;

template <typename Loops>
struct LoopRow {
  std::string_view op;
  Loops (*loops_for)(DType);  // Null for a dtype that it lacks.
};

struct LoopTable {
  std::span<const LoopRow<UnaryLoop>> unary;
  std::span<const LoopRow<BinaryLoops>> binary;
};

// These two are for the best instruction set that this machine runs and that has code for `dtype`.
LoopTable ArithmeticLoops(DType dtype);
LoopTable LogicLoops(DType dtype);

// Plain C++, for the rarer ops.
LoopTable ScalarLoops();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_LOOP_TABLES_H_
