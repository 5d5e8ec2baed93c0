// Pieces of the kernels that add up products. Highway includes this once for each target.

#if defined(WEIR_OPS_CPU_SIMD_SUM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_OPS_CPU_SIMD_SUM_INL_H_
#undef WEIR_OPS_CPU_SIMD_SUM_INL_H_
#else
#define WEIR_OPS_CPU_SIMD_SUM_INL_H_
#endif

#include <cstddef>

#include "weir/ops/cpu/simd/reduce_loops.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {

// Adds up the vectors term(d, i) that cover [0, count). Four chains hide an addition's latency.
template <typename T, typename Term>
HWY_INLINE T SumOver(size_t count, const Term& term) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  auto a = hn::Zero(d), b = a, c = a, e = a;
  size_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    a += term(d, i);
    b += term(d, i + lanes);
    c += term(d, i + 2 * lanes);
    e += term(d, i + 3 * lanes);
  }
  for (; i + lanes <= count; i += lanes) a += term(d, i);
  T sum = hn::ReduceSum(d, (a + b) + (c + e));
  for (; i < count; ++i) sum += hn::GetLane(term(hn::CappedTag<T, 1>(), i));
  return sum;
}

// NaN stays, because x86's minimum and maximum give their second operand if either is NaN.
template <typename V>
HWY_INLINE V ClampKeepingNan(V x, V low, V high) {
  return hn::Min(high, hn::Max(low, x));
}

// Both together, in float32.
template <typename Term>
HWY_INLINE float RowSum(size_t count, const Term& term) {
  return SumInBlocks(count, [&](size_t first, size_t size) HWY_ATTR {
    return SumOver<float>(size, [&](auto d, size_t i) HWY_ATTR { return term(d, first + i); });
  });
}

}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEIR_OPS_CPU_SIMD_SUM_INL_H_
