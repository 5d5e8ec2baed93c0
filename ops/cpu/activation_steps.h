#ifndef WEIR_OPS_CPU_ACTIVATION_STEPS_H_
#define WEIR_OPS_CPU_ACTIVATION_STEPS_H_

#include "weir/ops/cpu/elementwise_loops.h"
#include "weir/ops/cpu/tile_loops.h"
#include "weir/ops/epilogue.h"

namespace weir::cpu {

// An epilogue's activation as bounds, which a microkernel applies in registers, or else as a loop.
struct ActivationSteps {
  static ActivationSteps Of(const Problem& problem, const Epilogue& epilogue) {
    if (epilogue.activation == Activation::kNone) return {};
    if (epilogue.activation == Activation::kRelu) return {.low = 0};
    if (epilogue.activation == Activation::kRelu6) return {.low = 0, .high = 6};
    return {.loop = FindUnaryLoop(problem.operations.back().op, kFloat32), .alpha = epilogue.alpha};
  }

  float low = -TileEpilogue::kUnbounded;
  float high = TileEpilogue::kUnbounded;
  UnaryLoop loop = nullptr;
  float alpha = 0;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_ACTIVATION_STEPS_H_
