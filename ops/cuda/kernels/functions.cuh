// Scalar functions with the CPU's semantics. Comparisons are written so that a NaN passes through.
#ifndef WEIR_OPS_CUDA_KERNELS_FUNCTIONS_CUH_
#define WEIR_OPS_CUDA_KERNELS_FUNCTIONS_CUH_

#include "weir/ops/cuda/kernels/element.cuh"

namespace weir::cuda {

template <typename T>
T Maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
template <typename T>
T Minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

// The type in which T's sums and products wrap around, if they can overflow at all.
template <typename T>
using Wrapping = Either<Real<T>, T, Either<sizeof(T) == 8, unsigned long long, unsigned>>;

template <typename T>
T Plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}
template <typename T>
T Minus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}
template <typename T>
T Negated(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

// It is never fused with a sum, so it rounds as the CPU does.
inline float Times(float a, float b) { return __fmul_rn(a, b); }
inline double Times(double a, double b) { return __dmul_rn(a, b); }
template <typename T>
T Times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <typename T>
T Abs(T x) {
  if constexpr (Real<T>) return fabs(x);
  return x < 0 ? Negated(x) : x;
}

// The lowest integer divided by -1 overflows.
template <typename T>
bool IsMinusOne(T b) {
  return b < T{1} && b == static_cast<T>(-1);
}
template <typename T>
T TruncateDiv(T a, T b) {
  if constexpr (Real<T>) return trunc(a / b);
  return IsMinusOne(b) ? Negated(a) : a / b;
}
template <typename T>
T TruncateMod(T a, T b) {
  if constexpr (Real<T>) {
    return fmod(a, b);
  } else {
    return IsMinusOne(b) ? 0 : a % b;
  }
}

// Whether truncating the quotient rounded it up.
template <typename T>
bool RoundedUp(T remainder, T b) {
  return remainder != 0 && (remainder > 0) != (b > 0);
}
template <typename T>
T FloorDiv(T a, T b) {
  if constexpr (Real<T>) return floor(a / b);
  return TruncateDiv(a, b) - (RoundedUp(TruncateMod(a, b), b) ? 1 : 0);
}
template <typename T>
T FloorMod(T a, T b) {
  const T remainder = TruncateMod(a, b);
  return RoundedUp(remainder, b) ? remainder + b : remainder;
}

template <typename T>
T Power(T base, T exponent) {
  if constexpr (Real<T>) {
    return pow(base, exponent);
  } else {
    T result = 1;
    for (; exponent > 0; exponent /= 2, base = Times(base, base)) {
      if (exponent % 2 != 0) result = Times(result, base);
    }
    return result;
  }
}

template <typename T>
int ShiftOf(T bits) {
  return static_cast<int>(Minimum<T>(Maximum<T>(bits, 0), 8 * sizeof(T) - 1));
}
template <typename T>
T LeftShift(T a, T bits) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) << ShiftOf(bits));
}

// Keeps the leading kDigits bits of the significand.
template <int kDigits, typename T>
T Truncated(T x) {
  using Bits = Either<sizeof(T) == 4, unsigned, unsigned long long>;
  constexpr int kDropped = (sizeof(T) == 4 ? 24 : 53) - kDigits;
  return x != x ? x : __builtin_bit_cast(T, __builtin_bit_cast(Bits, x) >> kDropped << kDropped);
}

template <typename T>
T Relu(T x) {
  return x < T{0} ? 0 : x;
}
template <typename T>
T Relu6(T x) {
  return x > 6 ? 6 : Relu(x);
}
template <typename T>
T LeakyRelu(T x, float alpha) {
  return x < 0 ? alpha * x : x;
}
template <typename T>
T Elu(T x) {
  return x < 0 ? expm1(x) : x;
}
template <typename T>
T Selu(T x) {
  return x < 0 ? T(1.7580993408473768599) * expm1(x) : T(1.0507009873554804934) * x;
}
template <typename T>
T Sigmoid(T x) {
  return 1 / (1 + exp(-x));
}
template <typename T>
T Softplus(T x) {
  return Relu(x) + log1p(exp(-fabs(x)));
}
template <typename T>
T Saturate(T x) {
  return x > 1 ? 1 : Relu(x);
}
template <typename T>
T HardSwish(T x) {
  return x * Saturate(x * T(1.0 / 6) + T(0.5));
}
template <typename T>
T Gelu(T x) {
  return x * T(0.5) * (1 + erf(x * T(0.70710678118654752440)));
}
template <typename T>
T GeluSlope(T x) {
  return T(0.5) * (1 + erf(x * T(0.70710678118654752440))) +
         x * exp(T(-0.5) * x * x) * T(0.39894228040143267794);
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u, which is x * GeluRate(x).
template <typename T>
T GeluRate(T x, T cubic = 0.044715) {
  return T(1.5957691216057307118) * (1 + cubic * x * x);
}
template <typename T>
T GeluTanh(T x) {
  return x * Sigmoid(x * GeluRate(x));
}
template <typename T>
T GeluTanhSlope(T x) {
  const T share = Sigmoid(x * GeluRate(x));
  return share + share * (1 - share) * x * GeluRate<T>(x, 3 * 0.044715);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_FUNCTIONS_CUH_
