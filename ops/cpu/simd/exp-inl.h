// The pieces of exponentials in float32 that take half the instructions of Highway's, as they never
// make a denormal power of 2. Highway includes this once for each target.

#if defined(WEIR_OPS_CPU_SIMD_EXP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_OPS_CPU_SIMD_EXP_INL_H_
#undef WEIR_OPS_CPU_SIMD_EXP_INL_H_
#else
#define WEIR_OPS_CPU_SIMD_EXP_INL_H_
#endif

#include <numbers>

#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {

// The coefficients go from the highest power down.
template <typename D, typename V, typename... Rest>
HWY_INLINE V Polynomial(D d, V x, float highest, Rest... rest) {
  V sum = hn::Set(d, highest);
  ((sum = hn::MulAdd(sum, x, hn::Set(d, rest))), ...);
  return sum;
}

// Returns the power of 2 for which e^-x = power * e^rest and |rest| <= ln(2) / 2. It takes x in
// [-89, 88], at whose ends the power is infinite and zero.
template <typename D, typename V>
HWY_INLINE V SplitExpMinus(D d, V x, V& rest) {
  using std::numbers::ln2;
  // Adding this rounds to an integer, and leaves it in the low bits with the bias of an exponent.
  const V shifter = hn::Set(d, 0x1.8p23F + 127);
  const V shifted = hn::NegMulAdd(x, hn::Set(d, std::numbers::log2e_v<float>), shifter);
  const V n = shifted - shifter;
  constexpr float kHead = HWY_NATIVE_FMA ? ln2 : 0x1.63p-1;  // Its product with n is not rounded.
  rest = hn::NegMulSub(n, hn::Set(d, kHead), x);
  if constexpr (!HWY_NATIVE_FMA) rest = hn::NegMulAdd(n, hn::Set(d, ln2 - kHead), rest);
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), shifted)));
}

// e^-x, for an x that is not negative. In float32 the polynomial is a minimax fit, within 1e-7, and
// most results that would be denormal are zero.
template <typename D, typename V>
HWY_INLINE V ExpMinus(D d, V x) {
  if constexpr (std::is_same_v<hn::TFromD<D>, float>) {
    V rest;
    const V power = SplitExpMinus(d, hn::Min(hn::Set(d, 88), x), rest);  // NaN stays.
    return power * Polynomial(d, rest, 0.00829028375F, 0.0418980987F, 0.166676376F, 0.499991483F,
                              0.999999707F, 1.0F);
  } else {
    return Exponential(d, hn::Neg(x));
  }
}

}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEIR_OPS_CPU_SIMD_EXP_INL_H_
