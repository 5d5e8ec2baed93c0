#include "weir/ops/cpu/elementwise/elementwise_step.h"

#include <algorithm>

#include "weir/ops/cpu/simd/byte_loops.h"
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

ByteStep ByteStepOf(const Operation& operation) {
  if (std::ranges::count(kByteOps, operation.op) == 0) return nullptr;
  const ByteLoops loops = FindByteLoops();
  const auto bytes = [](const void* x) { return static_cast<const uint8_t*>(x); };
  if (operation.op == "_LookUp") {
    return [=, table = operation.params.as<ByteTable>()](const void* x, const void*, void* y,
                                                         int64_t count) {
      loops.look_up({bytes(x)}, 1, count, table, {static_cast<uint8_t*>(y)});
    };
  }
  if (operation.inputs.size() == 2) {
    return [=, combine = operation.op == "_AddBytes" ? loops.add : loops.multiply,
            how = operation.params.as<Quantizations>()](const void* a, const void* b, void* y,
                                                        int64_t count) {
      combine(bytes(a), bytes(b), count, how, static_cast<float*>(y));
    };
  }
  const auto& how = operation.params.as<Quantization>();
  if (operation.op == "_Quantize") {
    return [=](const void* x, const void*, void* y, int64_t count) {
      loops.quantize(static_cast<const float*>(x), count, how, static_cast<uint8_t*>(y));
    };
  }
  return [=](const void* x, const void*, void* y, int64_t count) {
    loops.dequantize(bytes(x), count, how, static_cast<float*>(y));
  };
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
