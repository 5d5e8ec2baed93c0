#include "weir/ops/cpu/simd/layer_norm_loops.h"

#include <cmath>

#include "weir/ops/cpu/simd/reduce_loops.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/layer_norm_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

template <typename Term>
HWY_INLINE float MeanOver(size_t count, const Term& term) {
  return RowSum(count, term) / static_cast<float>(count);
}

HWY_FLATTEN void NormaliseRow(const float* x, const float* scale, const float* offset, float* y,
                              size_t count, float epsilon, bool centred) {
  // Elements are measured from the first. Otherwise the mean's rounding error would grow with the
  // mean, and dividing by a small spread would magnify it.
  const float origin = centred ? x[0] : 0;
  const auto element = [=](auto d, size_t i)
                           HWY_ATTR { return hn::LoadU(d, x + i) - hn::Set(d, origin); };
  const float mean = centred ? MeanOver(count, element) : 0;
  const auto square = [=](auto d, size_t i) HWY_ATTR {
    const auto deviation = element(d, i) - hn::Set(d, mean);
    return deviation * deviation;
  };
  const float inverse = 1 / std::sqrt(MeanOver(count, square) + epsilon);
  ForEachVector<float>(count, [=](auto d, size_t i) HWY_ATTR {
    auto v = (element(d, i) - hn::Set(d, mean)) * hn::Set(d, inverse);
    if (scale != nullptr) v *= hn::LoadU(d, scale + i);
    if (offset != nullptr) v += hn::LoadU(d, offset + i);
    hn::StoreU(v, d, y + i);
  });
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(NormaliseRow);

LayerNormLoop FindLayerNormLoop() { return HWY_DYNAMIC_POINTER(NormaliseRow); }

}  // namespace weir::cpu
#endif
