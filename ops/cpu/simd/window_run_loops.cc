#include "weir/ops/cpu/simd/window_run_loops.h"

#include <algorithm>

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/window_run_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

// These two reduce the taps of a window, for kVectors vectors of its channels.

struct Largest {
  // The processor's maximum drops NaN. One comparison finds it in either of two taps.
  template <size_t kVectors, typename D>
  static HWY_INLINE void Of(D d, const float* window, std::span<const int64_t> taps,
                            hn::Vec<D> (&most)[kVectors]) {
    hn::Mask<D> nan[kVectors];
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      most[v] = hn::LoadU(d, window + taps[0] + v * hn::Lanes(d));
      nan[v] = hn::IsNaN(most[v]);
    }
    for (size_t t = taps.size() % 2; t < taps.size(); t += 2) {
      const float *one = window + taps[t], *other = window + taps[t + 1];
#pragma GCC unroll 4
      for (size_t v = 0; v < kVectors; ++v) {
        const auto a = hn::LoadU(d, one + v * hn::Lanes(d));
        const auto b = hn::LoadU(d, other + v * hn::Lanes(d));
        most[v] = hn::Max(most[v], hn::Max(a, b));
        nan[v] = hn::Or(nan[v], hn::IsEitherNaN(a, b));
      }
    }
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      most[v] = hn::Or(most[v], hn::VecFromMask(d, nan[v]));  // With every bit set it is a NaN.
    }
  }
};

struct Average {
  // A running sum drifts once it is much larger than its terms, so a large window takes several.
  static constexpr size_t kMostTaps = 512;

  // Of the first taps, up to that many.
  template <size_t kVectors, typename D>
  static HWY_INLINE void Add(D d, const float* window, std::span<const int64_t> taps,
                             hn::Vec<D> (&sums)[kVectors]) {
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v)
      sums[v] = hn::LoadU(d, window + taps[0] + v * hn::Lanes(d));
    for (const int64_t tap : taps.subspan(1, std::min(taps.size(), kMostTaps) - 1)) {
#pragma GCC unroll 4
      for (size_t v = 0; v < kVectors; ++v)
        sums[v] += hn::LoadU(d, window + tap + v * hn::Lanes(d));
    }
  }

  template <size_t kVectors, typename D>
  static HWY_INLINE void Of(D d, const float* window, std::span<const int64_t> taps,
                            hn::Vec<D> (&sums)[kVectors]) {
    Add(d, window, taps, sums);
    for (size_t first = kMostTaps; first < taps.size(); first += kMostTaps) {
      hn::Vec<D> more[kVectors];
      Add(d, window, taps.subspan(first), more);
#pragma GCC unroll 4
      for (size_t v = 0; v < kVectors; ++v) sums[v] += more[v];
    }
    const auto count = hn::Set(d, static_cast<float>(std::ssize(taps)));
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) sums[v] /= count;
  }
};

template <typename Reduction, size_t kVectors, typename D>
HWY_INLINE void PoolVectors(D d, const float* window, std::span<const int64_t> taps, float* y) {
  hn::Vec<D> results[kVectors];
  Reduction::Of(d, window, taps, results);
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) hn::StoreU(results[v], d, y + v * hn::Lanes(d));
}

// A whole pixel at a time, so that each row of the image is read in order.
template <typename Reduction>
HWY_FLATTEN void Pool(const WindowRun& run, float* y) {
  constexpr size_t kVectors = 4;  // They share the work of finding a tap.
  const hn::ScalableTag<float> d;
  const std::span<const int64_t> taps = run.taps;
  const size_t channels = run.channels, step = kVectors * hn::Lanes(d);
  for (int64_t i = 0; i < run.count; ++i, y += channels) {
    const float* window = run.image + i * run.stride;
    size_t first = 0;
    for (; first + step <= channels; first += step) {
      PoolVectors<Reduction, kVectors>(d, window + first, taps, y + first);
    }
    const auto rest = [&](auto piece, size_t c)
                          HWY_ATTR { PoolVectors<Reduction, 1>(piece, window + c, taps, y + c); };
    ForEachPiece<float>(channels, rest, first);
  }
}

void Route(const WindowRun& run, const float* dy, float* dx) {
  ForEachPiece<float>(run.channels, [=](auto d, size_t c) HWY_ATTR {
    for (int64_t i = 0; i < run.count; ++i) {
      const float* window = run.image + i * run.stride + c;
      float* cells = dx + i * run.stride + c;
      hn::Vec<decltype(d)> most[1];
      Largest::Of(d, window, run.taps, most);
      auto unclaimed = hn::LoadU(d, dy + i * run.channels + c);
      for (const int64_t tap : run.taps) {
        const auto x = hn::LoadU(d, window + tap);
        const auto wins = hn::Or(hn::Eq(x, most[0]), hn::IsNaN(x));
        const auto claimed = hn::IfThenElseZero(wins, unclaimed);
        hn::StoreU(hn::Add(hn::LoadU(d, cells + tap), claimed), d, cells + tap);
        unclaimed = hn::IfThenZeroElse(wins, unclaimed);
      }
    }
  });
}

MaxPoolLoops MaxPoolLoopsOf() { return {Pool<Largest>, Route}; }
AverageLoop AverageLoopOf() { return Pool<Average>; }

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(MaxPoolLoopsOf);
HWY_EXPORT(AverageLoopOf);

MaxPoolLoops FindMaxPoolLoops() { return HWY_DYNAMIC_DISPATCH(MaxPoolLoopsOf)(); }
AverageLoop FindAverageLoop() { return HWY_DYNAMIC_DISPATCH(AverageLoopOf)(); }

}  // namespace weir::cpu
#endif
