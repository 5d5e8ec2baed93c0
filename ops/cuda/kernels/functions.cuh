// Scalar functions with TensorFlow's semantics. Comparisons are written so that a NaN passes
// through.
#ifndef WEIR_OPS_CUDA_KERNELS_FUNCTIONS_CUH_
#define WEIR_OPS_CUDA_KERNELS_FUNCTIONS_CUH_

#include "weir/ops/cuda/kernels/element.cuh"

namespace weir::cuda {

inline float Maximum(float a, float b) { return a > b || a != a ? a : b; }
inline float Minimum(float a, float b) { return a < b || a != a ? a : b; }

// It is never fused with a sum, so it rounds as the CPU does.
inline float Times(float a, float b) { return __fmul_rn(a, b); }

inline float Relu(float x) { return x < 0 ? 0 : x; }
inline float Relu6(float x) { return x > 6 ? 6 : Relu(x); }
inline float LeakyRelu(float x, float alpha) { return x < 0 ? alpha * x : x; }
inline float Elu(float x) { return x < 0 ? expm1f(x) : x; }
inline float Sigmoid(float x) { return 1 / (1 + expf(-x)); }

inline float WidenBFloat16(unsigned short bits) { return __uint_as_float(unsigned{bits} << 16); }

// A reducer folds values into a total from Start(), and Finish is told how many there were.
struct SumReducer {
  static float Start() { return 0; }
  static float Combine(float a, float b) { return a + b; }
  static float Finish(float total, int) { return total; }
};
// In float64, so that the mean of equal elements is their very value.
struct MeanReducer {
  static double Start() { return 0; }
  static double Combine(double a, double b) { return a + b; }
  static double Finish(double total, int count) { return total / count; }
};
struct MaxReducer : SumReducer {
  static float Start() { return __uint_as_float(0xff800000); }
  static float Combine(float a, float b) { return Maximum(a, b); }
};
struct MinReducer : SumReducer {
  static float Start() { return -MaxReducer::Start(); }
  static float Combine(float a, float b) { return Minimum(a, b); }
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_FUNCTIONS_CUH_
