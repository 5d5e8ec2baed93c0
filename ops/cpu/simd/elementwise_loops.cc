#include "weir/ops/cpu/simd/elementwise_loops.h"

#include <algorithm>

#include "weir/ops/cpu/simd/loop_tables.h"

namespace weir::cpu {
namespace {

std::array<LoopTable, 3> TablesFor(DType dtype) {
  return {ArithmeticLoops(dtype), LogicLoops(dtype), ScalarLoops()};
}

template <typename Rows>
std::vector<std::string_view> OpsIn(Rows LoopTable::* rows) {
  std::vector<std::string_view> ops;
  for (const LoopTable& table : TablesFor(kFloat32)) {
    for (const auto& row : table.*rows) {
      if (std::ranges::count(ops, row.op) == 0) ops.push_back(row.op);
    }
  }
  return ops;
}

template <typename Loops>
Loops Find(std::span<const LoopRow<Loops>> LoopTable::* rows, std::string_view op, DType dtype) {
  if (dtype == kBool) dtype = kUInt8;
  for (const LoopTable& table : TablesFor(dtype)) {
    for (const LoopRow<Loops>& row : table.*rows) {
      if (row.op == op && row.loops_for(dtype) != Loops()) return row.loops_for(dtype);
    }
  }
  return {};
}

}  // namespace

std::vector<std::string_view> UnaryLoopOps() { return OpsIn(&LoopTable::unary); }
std::vector<std::string_view> BinaryLoopOps() { return OpsIn(&LoopTable::binary); }

UnaryLoop FindUnaryLoop(std::string_view op, DType dtype) {
  return Find(&LoopTable::unary, op, dtype);
}

BinaryLoop FindBinaryLoop(std::string_view op, DType dtype, Repeated repeated) {
  return Find(&LoopTable::binary, op, dtype)[static_cast<int>(repeated)];
}

}  // namespace weir::cpu
