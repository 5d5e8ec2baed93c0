// The microkernels of gradients along one row, for the best instruction set of this machine.

#ifndef WEIR_OPS_CPU_SIMD_SLOPE_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_SLOPE_LOOPS_H_

#include <cstddef>

namespace weir::cpu {

struct SlopeLoops {
  // Turns the gradient of a softmax into that of its scores.
  void (*softmax)(const float* weights, float* slopes, size_t count);

  // Returns the cross-entropy of the logits, and turns them into `share` times its gradient.
  float (*cross_entropy)(float* logits, size_t count, size_t label, float smoothing, float share);

  // That of a _LayerNormGrad. `dx` may be `dy`.
  void (*layer_norm)(const float* dy, const float* x, float* dx, size_t count, float epsilon,
                     bool centred);
};

SlopeLoops FindSlopeLoops();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_SLOPE_LOOPS_H_
