// The vector loops of arithmetic and of activations.

#include <numbers>

#include "weir/ops/cpu/simd/loop_tables.h"
#include "weir/ops/cpu/simd/targets.h"
#include "weir/ops/geometry/params.h"
#include "weir/ops/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/arithmetic_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/exp-inl.h"
#include "weir/ops/cpu/simd/formula-inl.h"
#include "weir/ops/cpu/simd/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

template <typename Formula>
struct Unary {
  template <typename T>
  static void Run(const void* x, void* y, size_t count, float alpha) {
    ForEachVector<T>(count, [=](auto d, size_t i) HWY_ATTR {
      const auto value = hn::LoadU(d, static_cast<const T*>(x) + i);
      hn::StoreU(Formula()(d, value, alpha), d, static_cast<T*>(y) + i);
    });
  }

  template <typename T>
  static UnaryLoop For() {
    return &Run<T>;
  }
};

template <typename D, typename V>
HWY_INLINE V Rectified(D d, V x) {
  return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(d)), x);  // NaN stays.
}

// Highway's own takes only finite numbers above zero. The square root is right for the others but
// 0.
template <typename D, typename V>
HWY_INLINE V Logarithm(D d, V x) {
  const V beyond = hn::IfThenElse(x == hn::Zero(d), hn::Neg(hn::Inf(d)), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > hn::Zero(d), hn::IsFinite(x)), hn::Log(d, x), beyond);
}

template <typename D, typename V>
HWY_INLINE V Selu(D d, V x) {
  return hn::IfThenElse(x < hn::Zero(d), hn::Set(d, kSeluScaleTimesAlpha) * hn::Expm1(d, x),
                        hn::Set(d, kSeluScale) * x);
}

// In this form nothing overflows, and a tiny result keeps its digits.
template <typename D, typename V>
HWY_INLINE V Softplus(D d, V x) {
  return Rectified(d, x) + hn::Log1p(d, hn::Exp(d, hn::Neg(hn::Abs(x))));
}

// In float32, e^rest is a minimax ratio of two quadratics, within 5e-7. The sigmoid divides anyway,
// so that costs three instructions where a polynomial would cost five.
template <typename D, typename V>
HWY_INLINE V Sigmoid(D d, V x) {
  if constexpr (std::is_same_v<hn::TFromD<D>, float>) {
    V rest;
    const V power = SplitExpMinus(d, ClampKeepingNan(x, hn::Set(d, -89), hn::Set(d, 88)), rest);
    const V below = Polynomial(d, rest, 0.0831256785F, -0.5F, 1.00000621F);
    return below / hn::MulAdd(below + rest, power, below);
  } else {
    return hn::Set(d, 1) / (hn::Set(d, 1) + Exponential(d, hn::Neg(x)));
  }
}

template <typename D, typename V>
HWY_INLINE V Saturated(D d, V x) {
  return ClampKeepingNan(x, hn::Zero(d), hn::Set(d, 1));
}

template <typename D, typename V>
HWY_INLINE V HardSwish(D d, V x) {
  return x * Saturated(d, Polynomial(d, x, 1.0F / 6, 0.5F));
}

// The chance that a standard normal number is above |x|, as 1 / (2 * (1 + excess)^16), which needs
// no exponential. The excess is a weighted minimax fit, within 1e-7 / max(1, |x|) of the result.
template <typename D, typename V>
HWY_INLINE V NormalTail(D d, V x) {
  const V size = hn::Abs(x);
  const V excess = size * Polynomial(d, size, 6.67007143e-7F, -5.08110389e-7F, 6.84826363e-5F,
                                     7.21799062e-6F, 3.30105092e-3F, 2.11331767e-2F, 4.9868179e-2F);
  // Rounding 1 + excess first would double the error.
  const V second = hn::MulAdd(excess, excess + hn::Set(d, 2), hn::Set(d, 1));
  const V fourth = second * second, eighth = fourth * fourth;
  return hn::Set(d, 0.5F) / (eighth * eighth);
}

// Within (-1, 1) a minimax fit to erf(x) / x keeps the digits of a small result. It passes NaN on.
template <typename D, typename V>
HWY_INLINE V Erf(D d, V x) {
  const V near = x * Polynomial(d, x * x, 7.85381104e-5F, -8.01017978e-4F, 5.18832627e-3F,
                                -2.68538113e-2F, 0.112835851F, -0.376126258F, 1.12837917F);
  const V one = hn::Set(d, 1);
  const V tail = NormalTail(d, x * hn::Set(d, std::numbers::sqrt2_v<float>));
  return hn::IfThenElse(hn::Abs(x) >= one, hn::CopySign(one - (tail + tail), x), near);
}

template <typename D, typename V>
HWY_INLINE V Gelu(D d, V x) {
  const V tail = NormalTail(d, x);
  return x * hn::IfNegativeThenElse(x, tail, hn::Set(d, 1) - tail);
}

template <typename V>
HWY_INLINE V GeluSlope(V x) {
  const hn::DFromV<V> d;
  constexpr float kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const V tail = NormalTail(d, x),
          density = ExpMinus(d, x * x * hn::Set(d, 0.5F)) * hn::Set(d, kPeak);
  return hn::MulAdd(x, density, hn::IfNegativeThenElse(x, tail, hn::Set(d, 1) - tail));
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
template <typename D, typename V>
HWY_INLINE V GeluTanh(D d, V x) {
  constexpr float kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * Sigmoid(d, x * Polynomial(d, x * x, kSlope * GeluOptions::kCubic, kSlope));
}

template <typename V>
HWY_INLINE V Like(V /*vector*/, int value) {
  return hn::Set(hn::DFromV<V>(), value);
}

// Like WEIR_BINARY, for a formula over `x`.
#define WEIR_UNARY(dtypes, formula)                                                        \
  LoopsOf<dtypes, Unary>([]([[maybe_unused]] auto d, auto x, [[maybe_unused]] float alpha) \
                             HWY_ATTR { return formula; })

constexpr DTypeSet kSingles = {kFloat32};

constexpr LoopRow<UnaryLoop> kUnaryRows[] = {
    {"Abs", WEIR_UNARY(kSignedNumbers, hn::Abs(x))},
    {"Ceil", WEIR_UNARY(kFloats, hn::Ceil(x))},
    {"Elu", WEIR_UNARY(kFloats, hn::IfThenElse(x < hn::Zero(d), hn::Expm1(d, x), x))},
    {"Erf", WEIR_UNARY(kSingles, Erf(d, x))},
    {"Exp", WEIR_UNARY(kFloats, Exponential(d, x))},
    {"Floor", WEIR_UNARY(kFloats, hn::Floor(x))},
    {"LeakyRelu", WEIR_UNARY(kFloats, hn::IfThenElse(x > hn::Zero(d), x, x* hn::Set(d, alpha)))},
    {"Log", WEIR_UNARY(kFloats, Logarithm(d, x))},
    {"Neg", WEIR_UNARY(kSignedNumbers, hn::Neg(x))},
    {"Relu", WEIR_UNARY(kNumbers, Rectified(d, x))},
    {"Relu6", WEIR_UNARY(kNumbers, Minimum(hn::Set(d, 6), Rectified(d, x)))},
    {"Round", WEIR_UNARY(kFloats, hn::Round(x))},
    {"Rsqrt", WEIR_UNARY(kFloats, hn::Set(d, 1) / hn::Sqrt(x))},
    {"Selu", WEIR_UNARY(kFloats, Selu(d, x))},
    {"Sigmoid", WEIR_UNARY(kFloats, Sigmoid(d, x))},
    {"Softplus", WEIR_UNARY(kFloats, Softplus(d, x))},
    {"Sqrt", WEIR_UNARY(kFloats, hn::Sqrt(x))},
    {"Square", WEIR_UNARY(kNumbers, hn::Mul(x, x))},
    {"Tanh", WEIR_UNARY(kFloats, hn::Tanh(d, x))},
    {"WeirGelu", WEIR_UNARY(kSingles, Gelu(d, x))},
    {"WeirGeluTanh", WEIR_UNARY(kSingles, GeluTanh(d, x))},
    {"_HardSwish", WEIR_UNARY(kSingles, HardSwish(d, x))},
    {"_Saturate", WEIR_UNARY(kSingles, Saturated(d, x))},
    {"_Swish", WEIR_UNARY(kFloats, hn::Mul(x, Sigmoid(d, x)))},
};

constexpr LoopRow<BinaryLoops> kBinaryRows[] = {
    {"AddV2", WEIR_BINARY(kNumbers, hn::Add(a, b))},
    {"Maximum", WEIR_BINARY(kNumbers, Maximum(a, b))},
    {"Minimum", WEIR_BINARY(kNumbers, Minimum(a, b))},
    {"Mul", WEIR_BINARY(kNumbers, hn::Mul(a, b))},
    {"RealDiv", WEIR_BINARY(kFloats, hn::Div(a, b))},
    {"ReluGrad", WEIR_BINARY(kFloats, hn::IfThenElseZero(hn::Gt(b, Like(b, 0)), a))},
    {"SigmoidGrad", WEIR_BINARY(kFloats, hn::Mul(hn::Mul(b, a), hn::Sub(Like(a, 1), a)))},
    {"Sub", WEIR_BINARY(kNumbers, hn::Sub(a, b))},
    {"TanhGrad", WEIR_BINARY(kFloats, hn::Mul(b, hn::NegMulAdd(a, a, Like(a, 1))))},
    {"_GeluGrad", WEIR_BINARY(kSingles, hn::Mul(a, GeluSlope(b)))},
};

#undef WEIR_UNARY

LoopTable Table() { return {kUnaryRows, kBinaryRows}; }

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(Table);

LoopTable ArithmeticLoops(DType dtype) { return WEIR_DISPATCH(Table, dtype)(); }

}  // namespace weir::cpu
#endif
