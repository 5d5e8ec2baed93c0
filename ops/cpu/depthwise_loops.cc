#include "weir/ops/cpu/depthwise_loops.h"

#include <algorithm>
#include <utility>

#include "weir/ops/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/depthwise_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
constexpr int64_t kLanes = hn::MaxLanes(d);
using Vector = hn::Vec<decltype(d)>;

// Their sums and a row of taps fit 16 registers, and the widths of most networks' images are
// multiples of it.
constexpr int kPixels = 7;

// One vector of channels of the kPixels results from `first` on. Each pixel of the image is loaded
// once for all the taps that read it.
template <int kTaps, int kStride, bool kAtEdge>
HWY_INLINE void ConvolvePixels(const DepthwiseRow& row, const Sweep& width, int64_t first,
                               int64_t channel) {
  const TileEpilogue& epilogue = row.epilogue;
  Vector sums[kPixels];
  const Vector bias = epilogue.bias ? hn::LoadU(d, epilogue.bias + channel) : hn::Zero(d);
#pragma GCC unroll 7
  for (Vector& sum : sums) sum = bias;
  const int64_t left = first * kStride - width.pad_before, stride = row.row_stride;
  const auto columns = static_cast<uint64_t>(width.input);
  const float* weights = row.taps.data + channel;
  for (const float* pixels : row.rows) {
    Vector taps[kTaps];
#pragma GCC unroll 7
    for (Vector& tap : taps)
      tap = hn::LoadU(d, std::exchange(weights, weights + row.taps.row_stride));
    int64_t offset = left * stride + channel;
#pragma GCC unroll 19
    for (int j = 0; j < (kPixels - 1) * kStride + kTaps; ++j, offset += stride) {
      if (kAtEdge && static_cast<uint64_t>(left + j) >= columns) continue;
      const Vector x = hn::LoadU(d, pixels + offset);
#pragma GCC unroll 7
      for (int i = 0; i < kPixels; ++i) {
        const int tap = j - i * kStride;
        if (tap >= 0 && tap < kTaps) sums[i] = hn::MulAdd(x, taps[tap], sums[i]);
      }
    }
  }
  const Vector low = hn::Set(d, epilogue.low), high = hn::Set(d, epilogue.high);
  const int64_t count = width.output - first, to_next = row.results.row_stride;
  float* results = row.results.data + first * to_next + channel;
#pragma GCC unroll 7
  for (int i = 0; i < kPixels; ++i) {
    if (!kAtEdge || i < count)
      hn::StoreU(ClampKeepingNan(sums[i], low, high), d, results + i * to_next);
  }
}

template <int kTaps, int kStride>
HWY_FLATTEN void ConvolveRow(const DepthwiseRow& row, const Sweep& width) {
  for (int64_t first = 0; first < width.output; first += kPixels) {
    const int64_t last = first + kPixels - 1;
    const bool inside = first * kStride >= width.pad_before && last < width.output &&
                        last * kStride + kTaps - width.pad_before <= width.input;
    for (int64_t done = 0; done < row.channels; done += kLanes) {
      const int64_t channel = std::min(done, row.channels - kLanes);  // The last may overlap.
      if (inside) {
        ConvolvePixels<kTaps, kStride, false>(row, width, first, channel);
      } else {
        ConvolvePixels<kTaps, kStride, true>(row, width, first, channel);
      }
    }
  }
}

DepthwiseLoop DepthwiseLoopOf(const Sweep& width, int64_t channels) {
  if (channels < kLanes || width.dilation != 1 || width.stride > 2) return nullptr;
  if (width.size == 3) return width.stride == 1 ? ConvolveRow<3, 1> : ConvolveRow<3, 2>;
  if (width.size == 5) return width.stride == 1 ? ConvolveRow<5, 1> : ConvolveRow<5, 2>;
  if (width.size == 7) return width.stride == 1 ? ConvolveRow<7, 1> : ConvolveRow<7, 2>;
  return nullptr;
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(DepthwiseLoopOf);

DepthwiseLoop FindDepthwiseLoop(const Sweep& width, int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(DepthwiseLoopOf)(width, channels);
}

}  // namespace weir::cpu
#endif
