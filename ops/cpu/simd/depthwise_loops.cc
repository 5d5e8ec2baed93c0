#include "weir/ops/cpu/simd/depthwise_loops.h"

#include <algorithm>
#include <utility>

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/depthwise_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
constexpr int64_t kLanes = hn::MaxLanes(d);
using Vector = hn::Vec<decltype(d)>;

// Their sums and a row of taps fit 16 registers, and the widths of most networks' images are
// multiples of it.
constexpr int kPixels = 7;

// How a group of channels lies in the vectors.
enum class Groups : uint8_t { kOneLane, kSomeLanes, kWholeVectors };

// Reads for each lane of the vector at `channel` the input that is `member` of its group.
template <Groups kGroups>
HWY_INLINE auto ReaderOf(const DepthwiseRow& row, int64_t channel, int64_t member) {
  if constexpr (kGroups == Groups::kOneLane) {
    return [=](const float* pixel) HWY_ATTR { return hn::LoadU(d, pixel + channel); };
  } else if constexpr (kGroups == Groups::kWholeVectors) {
    const int64_t input = channel - (row.channels.begin + channel) % row.group + member;
    return [=](const float* pixel) HWY_ATTR { return hn::Set(d, pixel[input]); };
  } else {
    const hn::RebindToSigned<decltype(d)> di;
    const auto lanes = hn::And(hn::Iota(di, 0), hn::Set(di, static_cast<int32_t>(-row.group))) +
                       hn::Set(di, static_cast<int32_t>(member));
    return [=](const float* pixel) HWY_ATTR {
      const Vector x = hn::LoadU(d, pixel + channel);
      if constexpr (HWY_TARGET == HWY_AVX2) {
        // Such a group lies within half a vector, and a shuffle across the halves is slow.
        const auto bytes = hn::And(lanes, hn::Set(di, 3)) * hn::Set(di, 0x04040404);
        return hn::BitCast(
            d, hn::TableLookupBytes(hn::BitCast(di, x), bytes + hn::Set(di, 0x03020100)));
      } else {
        return hn::TableLookupLanes(x, hn::IndicesFromVec(d, lanes));
      }
    };
  }
}

// One vector of channels of the kPixels results from `first` on. Each pixel of the image is loaded
// once for all the taps that read it.
template <int kTaps, int kStride, Groups kGroups, bool kAtEdge>
HWY_INLINE void ConvolvePixels(const DepthwiseRow& row, const Sweep& width, int64_t first,
                               int64_t channel) {
  const TileEpilogue& epilogue = row.epilogue;
  Vector sums[kPixels];
  const Vector bias = epilogue.bias ? hn::LoadU(d, epilogue.bias + channel) : hn::Zero(d);
#pragma GCC unroll 7
  for (Vector& sum : sums) sum = bias;
  const int64_t left = first * kStride - width.pad_before, stride = row.row_stride;
  const int64_t group = kGroups == Groups::kOneLane ? 1 : row.group;
  const auto columns = static_cast<uint64_t>(width.input);
  for (int64_t member = 0; member < group; ++member) {
    const auto read = ReaderOf<kGroups>(row, channel, member);
    const float* weights = row.taps.data + member * row.taps.row_stride + channel;
    for (const float* pixels : row.rows) {
      Vector taps[kTaps];
#pragma GCC unroll 7
      for (Vector& tap : taps) {
        tap = hn::LoadU(d, std::exchange(weights, weights + group * row.taps.row_stride));
      }
      int64_t offset = left * stride;
#pragma GCC unroll 19
      for (int j = 0; j < (kPixels - 1) * kStride + kTaps; ++j, offset += stride) {
        if (kAtEdge && static_cast<uint64_t>(left + j) >= columns) continue;
        const Vector x = read(pixels + offset);
#pragma GCC unroll 7
        for (int i = 0; i < kPixels; ++i) {
          const int tap = j - i * kStride;
          if (tap >= 0 && tap < kTaps) sums[i] = hn::MulAdd(x, taps[tap], sums[i]);
        }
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

template <int kTaps, int kStride, Groups kGroups>
HWY_FLATTEN void ConvolveRow(const DepthwiseRow& row, const Sweep& width) {
  for (int64_t first = 0; first < width.output; first += kPixels) {
    const int64_t last = first + kPixels - 1;
    const bool inside = first * kStride >= width.pad_before && last < width.output &&
                        last * kStride + kTaps - width.pad_before <= width.input;
    for (int64_t done = 0; done < row.channels.size(); done += kLanes) {
      const int64_t channel =
          std::min(done, row.channels.size() - kLanes);  // The last may overlap.
      if (inside) {
        ConvolvePixels<kTaps, kStride, kGroups, false>(row, width, first, channel);
      } else {
        ConvolvePixels<kTaps, kStride, kGroups, true>(row, width, first, channel);
      }
    }
  }
}

template <int kTaps, Groups kGroups = Groups::kOneLane>
DepthwiseLoop ForStride(int64_t stride) {
  return stride == 1 ? ConvolveRow<kTaps, 1, kGroups> : ConvolveRow<kTaps, 2, kGroups>;
}

DepthwiseLoop DepthwiseLoopOf(const Sweep& width, int64_t channels, int64_t group) {
  // A larger group is a product that is worth a tile.
  constexpr int64_t kLargestGroup = 8;
  if (channels < kLanes || width.dilation != 1 || width.stride > 2) return nullptr;
  if (group > 1) {
    if (width.size != 3 || group > kLargestGroup) return nullptr;
    if (group % kLanes == 0) return ForStride<3, Groups::kWholeVectors>(width.stride);
    return kLanes % group == 0 ? ForStride<3, Groups::kSomeLanes>(width.stride) : nullptr;
  }
  if (width.size == 3) return ForStride<3>(width.stride);
  if (width.size == 5) return ForStride<5>(width.stride);
  return width.size == 7 ? ForStride<7>(width.stride) : nullptr;
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(DepthwiseLoopOf);

DepthwiseLoop FindDepthwiseLoop(const Sweep& width, int64_t channels, int64_t group) {
  return HWY_DYNAMIC_DISPATCH(DepthwiseLoopOf)(width, channels, group);
}

}  // namespace weir::cpu
#endif
