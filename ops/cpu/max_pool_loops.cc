#include "weir/ops/cpu/max_pool_loops.h"

#include "weir/ops/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/max_pool_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

template <typename D>
HWY_INLINE hn::Vec<D> Largest(D d, const float* window, std::span<const int64_t> taps) {
  auto most = hn::LoadU(d, window + taps[0]);
  for (const int64_t tap : taps.subspan(1)) most = Maximum(most, hn::LoadU(d, window + tap));
  return most;
}

void Pool(const WindowRun& run, float* maxima) {
  ForEachPiece<float>(run.channels, [=](auto d, size_t c) HWY_ATTR {
    for (int64_t i = 0; i < run.count; ++i) {
      hn::StoreU(Largest(d, run.image + i * run.stride + c, run.taps), d,
                 maxima + i * run.channels + c);
    }
  });
}

void Route(const WindowRun& run, const float* dy, float* dx) {
  ForEachPiece<float>(run.channels, [=](auto d, size_t c) HWY_ATTR {
    for (int64_t i = 0; i < run.count; ++i) {
      const float* window = run.image + i * run.stride + c;
      float* cells = dx + i * run.stride + c;
      const auto most = Largest(d, window, run.taps);
      auto unclaimed = hn::LoadU(d, dy + i * run.channels + c);
      for (const int64_t tap : run.taps) {
        const auto x = hn::LoadU(d, window + tap);
        const auto wins = hn::Or(hn::Eq(x, most), hn::IsNaN(x));
        const auto claimed = hn::IfThenElseZero(wins, unclaimed);
        hn::StoreU(hn::Add(hn::LoadU(d, cells + tap), claimed), d, cells + tap);
        unclaimed = hn::IfThenZeroElse(wins, unclaimed);
      }
    }
  });
}

MaxPoolLoops MaxPoolLoopsOf() { return {Pool, Route}; }

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(MaxPoolLoopsOf);

MaxPoolLoops FindMaxPoolLoops() { return HWY_DYNAMIC_DISPATCH(MaxPoolLoopsOf)(); }

}  // namespace weir::cpu
#endif
