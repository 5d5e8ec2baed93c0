#include "weir/ops/cpu/simd/group_loops.h"

#include <algorithm>

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/group_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
constexpr int64_t kLanes = hn::MaxLanes(d);
using Vector = hn::Vec<decltype(d)>;

using enum GroupLoops::Factor;

constexpr int kTaps = GroupLoops::kTaps;
constexpr int kRuns = HWY_TARGET <= HWY_AVX3 ? 2 : 1;  // In a tile.

template <bool kShortcut>
HWY_FLATTEN void Fill(Strided<const float> image, const WindowGeometry& geometry, int64_t top,
                      Slab slab) {
  constexpr int kLines = kShortcut ? int{kFactors} : 1;  // That are made together.
  alignas(kCacheLine) static constexpr float kPadding[kLanes] = {};
  const Sweep &height = geometry.height, &width = geometry.width;
  const int64_t before = std::min(width.pad_before, slab.cells), line = slab.cells * kLanes;
  const int64_t inside = std::min(width.input, slab.cells - before);
  for (int64_t done = 0; done < slab.channels; done += kLanes) {
    const int64_t channel = std::min(done, slab.channels - kLanes);
    for (int64_t made = 0; made < slab.lines; made += kLines, slab.data += kLines * line) {
      Strided<const float> from[kLines];
      for (int i = 0; i < kLines; ++i) {
        const int64_t y = top + (kShortcut ? made / 2 : made) + i;
        from[i] = 0 <= y && y < height.input ? image.From(y * width.input, channel)
                                             : Strided<const float>{kPadding};
      }
      const auto store = [&](int i, int64_t cell, Vector x)
                             HWY_ATTR { hn::Store(x, d, slab.data + i * line + cell * kLanes); };
      for (int i = 0; i < kLines; ++i) {
        for (int64_t cell = 0; cell < before; ++cell) store(i, cell, hn::Zero(d));
        for (int64_t cell = before + inside; cell < slab.cells; ++cell) store(i, cell, hn::Zero(d));
      }
      for (int64_t x = 0; x < inside; ++x) {
        const auto load = [&](int i) HWY_ATTR {
          return hn::LoadU(d, from[i].data + x * from[i].row_stride);
        };
        if constexpr (kShortcut) {
          const Vector d1 = load(1), d2 = load(2);
          store(kSum, before + x, d1 + d2);
          store(kDifference, before + x, d2 - d1);
          store(kUpper, before + x, load(0) - d2);
          store(kLower, before + x, load(3) - d1);
        } else {
          store(0, before + x, load(0));
        }
      }
    }
  }
}

// Fetches some cache lines in equal shares.
class Fetcher {
 public:
  Fetcher(const Upcoming& lines, int64_t shares)
      : address_(reinterpret_cast<uintptr_t>(lines.rows.data)),
        step_(lines.rows.row_stride * sizeof(float)),
        left_(lines.count),
        share_(Ceiling(lines.count, shares)) {}

  void FetchShare() {
    for (const int64_t end = std::max<int64_t>(left_ - share_, 0); left_ > end; --left_) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the last weight.
      __builtin_prefetch(reinterpret_cast<void*>(address_), 0, 2);
      address_ += step_;
    }
  }

 private:
  uintptr_t address_;
  uintptr_t step_;
  int64_t left_;
  int64_t share_;
};

// The sums of a tile, whose runs may lie in different rows.
template <int kStride, int kPixels>
struct Tile {
  static constexpr int kSums = kRuns * kPixels;

  HWY_INLINE explicit Tile(Vector start) {
#pragma GCC unroll 16
    for (Vector& sum : sums) sum = start;
  }

  // Adds the products of one input channel and one line of the filter.
  HWY_INLINE void Add(const float* const (&runs)[kRuns], int64_t offset, const float* weights) {
    const Vector taps[kTaps] = {hn::Load(d, weights), hn::Load(d, weights + kLanes),
                                hn::Load(d, weights + 2 * kLanes)};
#pragma GCC unroll 17
    for (int cell = 0; cell < (kPixels - 1) * kStride + kTaps; ++cell) {
#pragma GCC unroll 2
      for (int run = 0; run < kRuns; ++run) {
        const Vector x = hn::Set(d, (runs[run] + offset)[cell * kLanes]);
#pragma GCC unroll 8
        for (int i = 0; i < kPixels; ++i) {
          const int tap = cell - i * kStride, n = run * kPixels + i;
          if (0 <= tap && tap < kTaps) sums[n] = hn::MulAdd(x, taps[tap], sums[n]);
        }
      }
    }
  }

  // Stores the sums of each run in its stretch of `pixels`, as far as that reaches.
  HWY_INLINE void Finish(const GroupResults& results, const Stretch (&pixels)[kRuns]) const {
    const Vector low = hn::Set(d, results.epilogue.low), high = hn::Set(d, results.epilogue.high);
#pragma GCC unroll 2
    for (int run = 0; run < kRuns; ++run) {
      const Strided<const float> term = results.epilogue.term.From(pixels[run].begin, 0);
      const Strided<float> to = results.to.From(pixels[run].begin, 0);
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) {
        if (i >= pixels[run].size()) break;
        Vector sum = sums[run * kPixels + i];
        if (term.data != nullptr) sum += hn::LoadU(d, term.data + i * term.row_stride);
        hn::StoreU(ClampKeepingNan(sum, low, high), d, to.data + i * to.row_stride);
      }
    }
  }

  HWY_INLINE Vector Total() const {
    Vector total = sums[0];
#pragma GCC unroll 16
    for (int n = 1; n < kSums; ++n) total += sums[n];
    return total;
  }

  Vector sums[kSums];
};

template <bool kShortcut, int kStride, int kPixels>
HWY_FLATTEN bool Convolve(const Slab& slab, const WindowGeometry& geometry,
                          const GroupResults& results) {
  using Sums = Tile<kStride, kPixels>;
  constexpr int kRows = kShortcut ? 2 : 1;
  const Sweep& height = geometry.height;
  const int64_t width = geometry.width.output, line = slab.cells * kLanes;
  const int64_t lines = kShortcut ? int64_t{kFactors} : height.size;
  const int64_t line_weights = slab.channels * kTaps * kLanes;
  const int64_t shares = Ceiling(Ceiling(results.rows, kRows) * Ceiling(width, kPixels), kRuns) *
                         Ceiling(slab.channels, kLanes) * lines;
  constexpr int64_t kInLine = kCacheLine / sizeof(float);
  Fetcher next_weights(
      {{results.weights + lines * line_weights, kInLine}, lines * line_weights / kInLine}, shares);
  Fetcher next_pixels(results.pixels, shares);
  const float* const bias = results.epilogue.bias;
  Vector total = hn::Zero(d);  // It is finite only if every sum is.

  for (int64_t y = 0, x = 0; y < results.rows;) {
    const float* runs[kRuns];
    Stretch pixels[kRows][kRuns] = {};
#pragma GCC unroll 2
    for (int run = 0; run < kRuns; ++run) {
      runs[run] = slab.data;
      if (y >= results.rows) continue;  // The last tile has a run to spare.
      runs[run] += y * (kShortcut ? 2 : height.stride) * line + x * kStride * kLanes;
      for (int row = 0; row < kRows && y + row < results.rows; ++row) {
        const Stretch own = Stretch{x, std::min(x + kPixels, width)} + (y + row) * width;
        for (int64_t i = own.begin; i < own.end; ++i)
          __builtin_prefetch(results.to.From(i, 0).data);
        pixels[row][run] = own;
      }
      x += kPixels;
      if (x >= width) {
        x = 0;
        y += kRows;
      }
    }
    const auto add_line = [&](Sums& tile, int64_t number) HWY_ATTR {
      const float* weights = results.weights + number * line_weights;
      int64_t first = number * line;
      for (int64_t left = slab.channels; left > 0; left -= kLanes, first += slab.lines * line) {
        next_weights.FetchShare();
        next_pixels.FetchShare();
        for (int64_t lane = std::max<int64_t>(kLanes - left, 0); lane < kLanes;
             ++lane, weights += kTaps * kLanes)
          tile.Add(runs, first + lane, weights);
      }
    };
    Sums upper(bias != nullptr ? hn::LoadU(d, bias) : hn::Zero(d));
    if constexpr (kShortcut) {
      add_line(upper, kSum);
      Sums lower(hn::Zero(d));
      add_line(lower, kDifference);
#pragma GCC unroll 16
      for (int n = 0; n < Sums::kSums; ++n) {
        const Vector a = upper.sums[n], b = lower.sums[n];
        upper.sums[n] = a + b;
        lower.sums[n] = a - b;
      }
      add_line(lower, kLower);
      total += lower.Total();
      lower.Finish(results, pixels[1]);
      add_line(upper, kUpper);
      total += upper.Total();
    } else {
      for (int64_t i = 0; i < lines; ++i) add_line(upper, i);
    }
    upper.Finish(results, pixels[0]);
  }
  return hn::AllTrue(d, hn::IsFinite(total));
}

template <int kPixels>
GroupLoops WithRunsOf(const Sweep& width, bool shortcut) {
  const int64_t cells = (RoundedUp(width.output, kPixels) - 1) * width.stride + kTaps;
  if (shortcut) return {kLanes, kPixels, cells, Fill<true>, Convolve<true, 1, kPixels>};
  return {kLanes, kPixels, cells, Fill<false>,
          width.stride == 1 ? Convolve<false, 1, kPixels> : Convolve<false, 2, kPixels>};
}

// The widths of most networks' images are multiples of one of the two.
GroupLoops GroupLoopsOf(const Sweep& width, bool shortcut) {
  return RoundedUp(width.output, 7) <= RoundedUp(width.output, 8) ? WithRunsOf<7>(width, shortcut)
                                                                  : WithRunsOf<8>(width, shortcut);
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(GroupLoopsOf);

GroupLoops FindGroupLoops(const Sweep& width, bool shortcut) {
  return HWY_DYNAMIC_DISPATCH(GroupLoopsOf)(width, shortcut);
}

}  // namespace weir::cpu
#endif
