#include "weir/ops/cpu/simd/batch_norm_loops.h"

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/batch_norm_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
void Sum(size_t count, const T* x, const T* origin, T* sums) {
  ForEachVector<T>(count, [&](auto d, size_t i) HWY_ATTR {
    const auto offset = hn::Sub(hn::LoadU(d, x + i), hn::LoadU(d, origin + i));
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), offset), d, sums + i);
  });
}

template <typename T>
void SumSquares(size_t count, const T* x, const T* mean, T* squares) {
  ForEachVector<T>(count, [&](auto d, size_t i) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(d, x + i), hn::LoadU(d, mean + i));
    hn::StoreU(hn::MulAdd(centred, centred, hn::LoadU(d, squares + i)), d, squares + i);
  });
}

template <typename T>
void SumGradients(size_t count, const T* dy, const T* x, const T* mean, T* sums, T* products) {
  ForEachVector<T>(count, [&](auto d, size_t i) HWY_ATTR {
    const auto gradient = hn::LoadU(d, dy + i);
    const auto centred = hn::Sub(hn::LoadU(d, x + i), hn::LoadU(d, mean + i));
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), gradient), d, sums + i);
    hn::StoreU(hn::MulAdd(gradient, centred, hn::LoadU(d, products + i)), d, products + i);
  });
}

template <typename T>
void Backward(size_t count, const T* dy, const T* x, const T* mean, const T* level, const T* slope,
              const T* factor, T* dx) {
  ForEachVector<T>(count, [&](auto d, size_t i) HWY_ATTR {
    const auto centred = hn::Sub(hn::LoadU(d, x + i), hn::LoadU(d, mean + i));
    const auto levelled = hn::Sub(hn::LoadU(d, dy + i), hn::LoadU(d, level + i));
    const auto residue = hn::NegMulAdd(centred, hn::LoadU(d, slope + i), levelled);
    hn::StoreU(hn::Mul(residue, hn::LoadU(d, factor + i)), d, dx + i);
  });
}

template <typename T>
void Scale(size_t count, const T* dy, const T* factor, T* dx) {
  ForEachVector<T>(count, [&](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::LoadU(d, dy + i), hn::LoadU(d, factor + i)), d, dx + i);
  });
}

template <typename T>
BatchNormLoops<T> LoopsOf() {
  return {Sum<T>, SumSquares<T>, SumGradients<T>, Backward<T>, Scale<T>};
}

BatchNormLoops<float> FloatLoops() { return LoopsOf<float>(); }

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(FloatLoops);

template <>
BatchNormLoops<float> FindBatchNormLoops() {
  return HWY_DYNAMIC_DISPATCH(FloatLoops)();
}

template <>
BatchNormLoops<double> FindBatchNormLoops() {
  return HWY_STATIC_DISPATCH(LoopsOf<double>)();
}

}  // namespace weir::cpu
#endif
