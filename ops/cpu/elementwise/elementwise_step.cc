#include "weir/ops/cpu/elementwise/elementwise_step.h"

#include "weir/ops/cpu/simd/cast_loops.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/params.h"

namespace weir::cpu {

UnaryLoop UnaryLoopOf(const Problem& problem, const Operation& operation) {
  const DType dtype = problem.operands[operation.inputs[0]].dtype;
  if (operation.op != "Cast") return FindUnaryLoop(operation.op, dtype);
  const auto& cast = operation.params.as<CastParams>();
  return FindCastLoop(dtype, cast.dtype, cast.truncate);
}

BinaryLoop BinaryLoopOf(const Problem& problem, const Operation& operation, Repeated repeated) {
  const bool adds =
      operation.op == "BiasAdd" || (operation.op == "AddN" && operation.inputs.size() == 2);
  return FindBinaryLoop(adds ? "AddV2" : operation.op, problem.operands[operation.inputs[0]].dtype,
                        repeated);
}

float AlphaOf(const Operation& operation) {
  return operation.op == "LeakyRelu" ? operation.params.as<LeakyReluOptions>().alpha : 0;
}

std::optional<int> OverwritableInput(const Problem& problem) {
  const Operand& output = problem.output(0);
  for (const int i : problem.expiring) {
    const Operand& input = problem.input(i);
    if (input.dtype == output.dtype && input.shape.num_elements() == output.shape.num_elements()) {
      return i;
    }
  }
  return std::nullopt;
}

}  // namespace weir::cpu
