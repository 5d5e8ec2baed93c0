// The microkernels that pool images whose channels come last, for the best instruction set of this
// machine.

#ifndef WEIR_OPS_CPU_SIMD_WINDOW_RUN_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_WINDOW_RUN_LOOPS_H_

#include <cstdint>
#include <span>

namespace weir::cpu {

// Windows of one shape. Window i has the pixels at image + i * stride + taps[t], in that order.
struct WindowRun {
  const float* image;
  int64_t count;
  int64_t stride;
  std::span<const int64_t> taps;  // At least one.
  int64_t channels;
};

// NaN counts as the largest of all. `maxima` and `dy` have a pixel for each window.
struct MaxPoolLoops {
  void (*pool)(const WindowRun& run, float* maxima);

  // Adds each element of `dy` to the place in `dx` that its first maximum has in the image.
  void (*route)(const WindowRun& run, const float* dy, float* dx);
};

MaxPoolLoops FindMaxPoolLoops();

// `means` has a pixel for each window.
using AverageLoop = void (*)(const WindowRun& run, float* means);
AverageLoop FindAverageLoop();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_WINDOW_RUN_LOOPS_H_
