#include "weir/ops/cpu/simd/slope_loops.h"

#include <cmath>

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/slope_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/exp-inl.h"
#include "weir/ops/cpu/simd/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void SoftmaxSlopes(const float* weights, float* slopes, size_t count) {
  const float mean = RowSum(count, [=](auto d, size_t i) HWY_ATTR {
    return hn::LoadU(d, weights + i) * hn::LoadU(d, slopes + i);
  });
  ForEachVector<float>(count, [=](auto d, size_t i) HWY_ATTR {
    hn::StoreU((hn::LoadU(d, slopes + i) - hn::Set(d, mean)) * hn::LoadU(d, weights + i), d,
               slopes + i);
  });
}

HWY_INLINE float Greatest(const float* row, size_t count) {
  const hn::ScalableTag<float> d;
  auto tops = hn::Set(d, row[0]), others = tops;
  size_t i = 0;
  for (; i + 2 * hn::Lanes(d) <= count; i += 2 * hn::Lanes(d)) {
    tops = hn::Max(tops, hn::LoadU(d, row + i));
    others = hn::Max(others, hn::LoadU(d, row + i + hn::Lanes(d)));
  }
  float top = hn::ReduceMax(d, hn::Max(tops, others));
  for (; i < count; ++i) top = std::fmax(top, row[i]);
  return top;
}

HWY_FLATTEN float CrossEntropySlopes(float* logits, size_t count, size_t label, float smoothing,
                                     float share) {
  const float top = Greatest(logits, count), even = smoothing / static_cast<float>(count);
  const auto gap = [=](auto d, size_t i)
                       HWY_ATTR { return hn::Set(d, top) - hn::LoadU(d, logits + i); };
  const float gaps =
      (1 - smoothing) * (top - logits[label]) + (smoothing != 0 ? even * RowSum(count, gap) : 0);
  const float total = RowSum(count, [=](auto d, size_t i) HWY_ATTR {
    const auto power = ExpMinus(d, gap(d, i));
    hn::StoreU(power, d, logits + i);
    return power;
  });
  ForEachVector<float>(count, [=](auto d, size_t i) HWY_ATTR {
    hn::StoreU(
        hn::MulSub(hn::LoadU(d, logits + i), hn::Set(d, share / total), hn::Set(d, share * even)),
        d, logits + i);
  });
  logits[label] -= share * (1 - smoothing);
  return std::log(total) + gaps;
}

HWY_FLATTEN void LayerNormSlopes(const float* dy, const float* x, float* dx, size_t count,
                                 float epsilon, bool centred) {
  // As in the norm itself, elements are measured from the first.
  const float origin = centred ? x[0] : 0, size = static_cast<float>(count);
  const auto element = [=](auto d, size_t i)
                           HWY_ATTR { return hn::LoadU(d, x + i) - hn::Set(d, origin); };
  const auto slope = [=](auto d, size_t i) HWY_ATTR { return hn::LoadU(d, dy + i); };
  const float mean = centred ? RowSum(count, element) / size : 0,
              drift = centred ? RowSum(count, slope) / size : 0;
  const auto deviation = [=](auto d, size_t i)
                             HWY_ATTR { return element(d, i) - hn::Set(d, mean); };
  const float variance =
      RowSum(count, [=](auto d, size_t i) HWY_ATTR { return deviation(d, i) * deviation(d, i); }) /
          size +
      epsilon;
  const float tilt =
      RowSum(count, [=](auto d, size_t i) HWY_ATTR { return slope(d, i) * deviation(d, i); }) /
      size / variance;
  const float inverse = 1 / std::sqrt(variance);
  ForEachVector<float>(count, [=](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::NegMulAdd(deviation(d, i), hn::Set(d, tilt), slope(d, i) - hn::Set(d, drift)) *
                   hn::Set(d, inverse),
               d, dx + i);
  });
}

SlopeLoops AllSlopeLoops() { return {SoftmaxSlopes, CrossEntropySlopes, LayerNormSlopes}; }

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(AllSlopeLoops);

SlopeLoops FindSlopeLoops() { return HWY_DYNAMIC_DISPATCH(AllSlopeLoops)(); }

}  // namespace weir::cpu
#endif
