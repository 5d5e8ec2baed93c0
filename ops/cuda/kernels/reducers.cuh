// A reducer makes a Total of each value, and combines totals from Start() on. Finish is told how
// many values there were.
#ifndef WEIR_OPS_CUDA_KERNELS_REDUCERS_CUH_
#define WEIR_OPS_CUDA_KERNELS_REDUCERS_CUH_

#include "weir/ops/cuda/kernels/functions.cuh"

namespace weir::cuda {

template <typename T>
struct SumReducer {
  using Total = T;
  static T Of(T value) { return value; }
  static T Start() { return 0; }
  static T Combine(T a, T b) { return Plus(a, b); }
  static T Finish(T total, int) { return total; }
};

template <typename T>
struct ProdReducer : SumReducer<T> {
  static T Start() { return 1; }
  static T Combine(T a, T b) { return Times(a, b); }
};

// In float64, so that the mean of equal elements is their very value.
template <typename T>
struct MeanReducer : SumReducer<Either<Real<T>, double, T>> {
  static T Finish(Either<Real<T>, double, T> total, int count) {
    return Real<T> || count != 0 ? static_cast<T>(total / count) : 0;
  }
};

template <typename T>
struct MaxReducer : SumReducer<T> {
  static T Start() {
    if constexpr (Real<T>) return __uint_as_float(0xff800000);
    return static_cast<T>(-1) > T{0} ? 0 : static_cast<T>(1ULL << (8 * sizeof(T) - 1));
  }
  static T Combine(T a, T b) { return Maximum(a, b); }
};

template <typename T>
struct MinReducer : SumReducer<T> {
  static T Start() {
    if constexpr (Real<T>) {
      return -MaxReducer<T>::Start();
    } else {
      return static_cast<T>(~static_cast<long long>(MaxReducer<T>::Start()));
    }
  }
  static T Combine(T a, T b) { return Minimum(a, b); }
};

template <typename T>
using AnyReducer = MaxReducer<T>;
template <typename T>
using AllReducer = MinReducer<T>;

// What a reduction with two outputs works on.
template <typename T>
struct Two {
  T first;
  T second;
};

template <typename T>
struct TwoSums {
  using Total = Two<T>;
  static Total Of(Total value) { return value; }
  static Total Start() { return {}; }
  static Total Combine(Total a, Total b) { return {a.first + b.first, a.second + b.second}; }
  static Total Finish(Total total, int) { return total; }
};

// The mean and the variance. A float's square is exact in float64, so one pass loses nothing that
// float32 would show until the mean is 10,000 deviations from zero.
struct Moments : TwoSums<double> {
  static Total Of(double value) { return {value, value * value}; }
  static Total Finish(Total total, int count) {
    const double mean = total.first / count;
    return {mean, Relu(total.second / count - mean * mean)};
  }
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_REDUCERS_CUH_
