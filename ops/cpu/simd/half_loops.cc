#include "weir/ops/cpu/simd/half_loops.h"

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/half_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

template <typename Half>
void Widen(const void* x, void* y, size_t count, float /*alpha*/) {
  ForEachVector<float>(count, [=](auto d, size_t i) HWY_ATTR {
    const auto halves = hn::LoadU(hn::Rebind<Half, decltype(d)>(), static_cast<const Half*>(x) + i);
    hn::StoreU(hn::PromoteTo(d, halves), d, static_cast<float*>(y) + i);
  });
}

template <typename Half>
void Narrow(const void* x, void* y, size_t count, float /*alpha*/) {
  ForEachVector<float>(count, [=](auto d, size_t i) HWY_ATTR {
    const hn::Rebind<Half, decltype(d)> narrow;
    const auto floats = hn::LoadU(d, static_cast<const float*>(x) + i);
    hn::StoreU(hn::DemoteTo(narrow, floats), narrow, static_cast<Half*>(y) + i);
  });
}

UnaryLoop HalfLoopOf(DType from, DType to) {
  if (from == kBFloat16 && to == kFloat32) return &Widen<hwy::bfloat16_t>;
  if (from == kFloat32 && to == kBFloat16) return &Narrow<hwy::bfloat16_t>;
  // SSE2 has no instructions for float16, and Highway's stand-in takes infinity for a number.
  if constexpr (HWY_TARGET != HWY_SSE2) {
    if (from == kFloat16 && to == kFloat32) return &Widen<hwy::float16_t>;
    if (from == kFloat32 && to == kFloat16) return &Narrow<hwy::float16_t>;
  }
  return nullptr;
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(HalfLoopOf);

UnaryLoop FindHalfLoop(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(HalfLoopOf)(from, to); }

}  // namespace weir::cpu
#endif
