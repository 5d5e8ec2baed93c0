// The microkernels of batch normalisation, for the best instruction set of this machine.

#ifndef WEIR_OPS_CPU_SIMD_BATCH_NORM_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_BATCH_NORM_LOOPS_H_

#include <cstddef>

namespace weir::cpu {

// Each applies its formula to `count` elements of every array.
template <typename T>
struct BatchNormLoops {
  // sums += x - origin
  void (*sum)(size_t count, const T* x, const T* origin, T* sums);

  // squares += (x - mean)^2
  void (*sum_squares)(size_t count, const T* x, const T* mean, T* squares);

  // sums += dy, and products += dy * (x - mean)
  void (*sum_gradients)(size_t count, const T* dy, const T* x, const T* mean, T* sums, T* products);

  // dx = (dy - level - (x - mean) * slope) * factor, where dx may be dy or x.
  void (*backward)(size_t count, const T* dy, const T* x, const T* mean, const T* level,
                   const T* slope, const T* factor, T* dx);

  // dx = dy * factor, where dx may be dy.
  void (*scale)(size_t count, const T* dy, const T* factor, T* dx);
};

// For float and double.
template <typename T>
BatchNormLoops<T> FindBatchNormLoops();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_BATCH_NORM_LOOPS_H_
