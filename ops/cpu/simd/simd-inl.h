// What the files of vector code share. Highway includes this once for each target.

#if defined(WEIR_OPS_CPU_SIMD_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_OPS_CPU_SIMD_SIMD_INL_H_
#undef WEIR_OPS_CPU_SIMD_SIMD_INL_H_
#else
#define WEIR_OPS_CPU_SIMD_SIMD_INL_H_
#endif

#include <cstddef>
#include <type_traits>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "weir/core/dtype_table.h"
#include "weir/ops/cpu/simd/instance.h"
#include "weir/ops/cpu/simd/targets.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr DTypeSet kTargetDTypes = HWY_TARGET == HWY_STATIC_TARGET ? kNumbers : kWideDTypes;

// InstanceFor, but only for the dtypes that this target is compiled for.
template <const DTypeSet& kDTypes, typename Code>
auto Instantiate(DType dtype) {
  return InstanceFor<Code, kDTypes, kTargetDTypes>(dtype);
}

// Calls body(d, i) to cover [0, count): with whole vectors, and then with single lanes. A masked
// access would do for the rest, but the next step's load would stall on it.
template <typename T, typename Body>
HWY_INLINE void ForEachVector(size_t count, const Body& body) {
  const hn::ScalableTag<T> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) body(d, i);
  for (; i < count; ++i) body(hn::CappedTag<T, 1>(), i);
}

// Like ForEachVector, for short rows: it covers the rest with ever narrower vectors, which is
// faster but compiles `body` more often.
template <typename T, size_t kLanes = HWY_LANES(T), typename Body>
HWY_INLINE void ForEachPiece(size_t count, const Body& body, size_t first = 0) {
  for (; first + kLanes <= count; first += kLanes) body(hn::CappedTag<T, kLanes>(), first);
  if constexpr (kLanes > 1) {
    if (first < count) ForEachPiece<T, kLanes / 2>(count, body, first);
  }
}

// Unlike the instructions, these two give NaN if either operand is NaN.
template <typename V>
HWY_INLINE V Maximum(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
  } else {
    return hn::Max(a, b);
  }
}

template <typename V>
HWY_INLINE V Minimum(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
  } else {
    return hn::Min(a, b);
  }
}

// e^x for any x. Highway's own is wrong for NaN, and for arguments far beyond overflow.
template <typename D, typename V>
HWY_INLINE V Exponential(D d, V x) {
  const V overflows = hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 89 : 710);
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, hn::Min(x, overflows)));
}

}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEIR_OPS_CPU_SIMD_SIMD_INL_H_
