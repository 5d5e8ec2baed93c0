// The vector loops of arithmetic and of activations.

#include "weir/ops/cpu/loop_tables.h"
#include "weir/ops/cpu/simd_targets.h"
#include "weir/ops/selu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/arithmetic_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/formula-inl.h"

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

template <typename D, typename V>
HWY_INLINE V OverOnePlusExpMinus(D d, V numerator, V x) {
  return numerator / (hn::Set(d, 1) + Exponential(d, hn::Neg(x)));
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

template <typename V>
HWY_INLINE V Like(V /*vector*/, int value) {
  return hn::Set(hn::DFromV<V>(), value);
}

// Like WEIR_BINARY, for a formula over `x`.
#define WEIR_UNARY(dtypes, formula)                                                        \
  LoopsOf<dtypes, Unary>([]([[maybe_unused]] auto d, auto x, [[maybe_unused]] float alpha) \
                             HWY_ATTR { return formula; })

constexpr LoopRow<UnaryLoop> kUnaryRows[] = {
    {"Abs", WEIR_UNARY(kSignedNumbers, hn::Abs(x))},
    {"Ceil", WEIR_UNARY(kFloats, hn::Ceil(x))},
    {"Elu", WEIR_UNARY(kFloats, hn::IfThenElse(x < hn::Zero(d), hn::Expm1(d, x), x))},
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
    {"Sigmoid", WEIR_UNARY(kFloats, OverOnePlusExpMinus(d, hn::Set(d, 1), x))},
    {"Softplus", WEIR_UNARY(kFloats, Softplus(d, x))},
    {"Sqrt", WEIR_UNARY(kFloats, hn::Sqrt(x))},
    {"Square", WEIR_UNARY(kNumbers, hn::Mul(x, x))},
    {"Tanh", WEIR_UNARY(kFloats, hn::Tanh(d, x))},
    {"_Swish", WEIR_UNARY(kFloats, OverOnePlusExpMinus(d, x, x))},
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
