#include "weir/ops/cpu/simd/integer_loops.h"

#include <algorithm>

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/integer_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;

template <bool kVnni, int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const ByteRows& a, int64_t first, BytePanel& b, int32_t* to) {
  constexpr int64_t kStepBytes = kVectors * kVectorBytes;
  constexpr int kSums = kRows * kVectors;
  Words starts[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v)
    starts[v] = LoadWords(b.data + v * kVectorBytes) * hn::Set(d32, -a.zero);
  const uint8_t* rows[kRows];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) rows[i] = a.starts[first + i] + a.offset;

  const int8_t* weights = b.data + kStepBytes;
  uintptr_t ahead = b.ahead;
  const uintptr_t step = b.step;
  // Adds the products of the quads from `k` to `end`, of which there is at least one.
  const auto add_quads = [&](auto& sums, int64_t k, int64_t end) HWY_ATTR {
    do {
      if constexpr (kRows <= 2) {
        FetchAhead(weights, kStepBytes);
      } else {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the last panel.
        __builtin_prefetch(reinterpret_cast<void*>(ahead += step), 0, 2);
      }
      Words factors[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) factors[v] = LoadWords(weights + v * kVectorBytes);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const Words quad = RepeatedQuad(rows[i] + k);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          AddProducts<kVnni>(sums[i * kVectors + v], quad, factors[v]);
      }
      weights += kStepBytes;
      WEIR_HIDE_NUMBER(weights);  // Or both are worked out anew after each short loop.
      WEIR_HIDE_NUMBER(ahead);
    } while ((k += 4) < end);
  };

  const int64_t length = 4 * a.quads, batch = 4 * b.batch;
  Words sums[kSums];
#pragma GCC unroll 24
  for (int n = 0; n < kSums; ++n) sums[n] = starts[n % kVectors];
  if constexpr (kVnni) {
    for (const int64_t run : a.runs) add_quads(sums, run, run + length);
  }
#pragma GCC unroll 24
  for (int n = 0; n < kSums; ++n) hn::StoreU(sums[n], d32, to + n * kLanes);

  // Widening costs as much as multiplying, so it waits for as long as the weights allow.
  for (const int64_t run : a.runs.first(kVnni ? 0 : a.runs.size())) {
    for (int64_t k = run; k < run + length; k += batch) {
      Words pairs[kSums];
#pragma GCC unroll 24
      for (Words& pair : pairs) pair = hn::Zero(d32);
      add_quads(pairs, k, std::min(k + batch, run + length));
#pragma GCC unroll 24
      for (int n = 0; n < kSums; ++n)
        hn::StoreU(hn::LoadU(d32, to + n * kLanes) + QuadSums(pairs[n]), d32, to + n * kLanes);
    }
  }
  b.ahead = ahead;
}

// The tiles are as even as they can be, since one with few rows waits for its own sums.
template <bool kVnni, int kVectors, int kRows = kTileRows>
HWY_NOINLINE HWY_FLATTEN void MultiplyTiles(const ByteRows& a, int64_t first, int64_t tiles,
                                            BytePanel& b, int32_t* sums) {
  for (; a.count - first > (kRows - 1) * tiles; --tiles, first += kRows)
    MultiplyTile<kVnni, kRows, kVectors>(a, first, b, sums + first * kVectors * kLanes);
  if constexpr (kRows > 1) {
    if (first < a.count) MultiplyTiles<kVnni, kVectors, kRows - 1>(a, first, tiles, b, sums);
  }
}

// Adds the products of some rows with the rests of vector `v`.
template <bool kVnni, int kRows>
HWY_INLINE void AddRests(const ByteRows& a, int64_t first, const BytePanel& b, int v,
                         int32_t* sums) {
  const auto place = [&](int i) { return sums + ((first + i) * b.vectors + v) * kLanes; };
  for (; first + kRows <= a.count; first += kRows) {
    Words totals[kRows];
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) totals[i] = hn::LoadU(d32, place(i));
    for (int64_t at = b.rest_offsets[v]; at < b.rest_offsets[v + 1];
         at += sizeof(Rest) + kVectorBytes) {
      Rest rest{};
      std::memcpy(&rest, b.rests + at, sizeof(rest));
      const Words weights = LoadWords(b.rests + at + sizeof(Rest));
      const int64_t k = a.offset + a.runs[rest.run] + int64_t{4} * rest.quad;
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i)
        AddDots<kVnni>(totals[i], RepeatedQuad(a.starts[first + i] + k), weights);
    }
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) hn::StoreU(totals[i], d32, place(i));
  }
  if constexpr (kRows > 1) AddRests<kVnni, 1>(a, first, b, v, sums);
}

template <bool kVnni, int kVectors = kPanelVectors>
void Multiply(const ByteRows& a, BytePanel& b, int32_t* sums) {
  if constexpr (kVectors > 1) {
    if (b.vectors < kVectors) return Multiply<kVnni, kVectors - 1>(a, b, sums);
  }
  MultiplyTiles<kVnni, kVectors>(a, 0, Ceiling(a.count, kTileRows), b, sums);
  for (int v = 0; v < kVectors; ++v) {
    if (b.rest_offsets[v] != b.rest_offsets[v + 1]) AddRests<kVnni, kTileRows>(a, 0, b, v, sums);
  }
}

void Interleave(const uint8_t* const lines[4], int64_t count, int32_t* words) {
  const uint8_t *a = lines[0], *b = lines[1], *c = lines[2], *d = lines[3];
  ForEachPiece<uint8_t>(count, [=](auto piece, size_t i) HWY_ATTR {
    hn::StoreInterleaved4(hn::LoadU(piece, a + i), hn::LoadU(piece, b + i), hn::LoadU(piece, c + i),
                          hn::LoadU(piece, d + i), piece, reinterpret_cast<uint8_t*>(words + i));
  });
}

template <bool kVnni>
void Depthwise(const DepthwiseLine& given, int32_t* to) {
  const DepthwiseLine line = given;
  const int64_t width = line.vectors * kLanes;
  for (int64_t channel = 0; channel < width; channel += kLanes) {
    const Words start = LoadWords(line.weights + 4 * channel) * hn::Set(d32, -line.zero);
    for (int64_t first = 0; first < line.pixels; first += kDepthwisePixels) {
      Words sums[kDepthwisePixels];
#pragma GCC unroll 7
      for (Words& sum : sums) sum = start;
      const int8_t* weights = line.weights + 4 * channel;
      for (const int64_t tap : line.taps) {
        const Words factor = LoadWords(weights += 4 * width);
        const int32_t* words = line.words + first * line.pixel_stride + tap + channel;
#pragma GCC unroll 7
        for (int i = 0; i < kDepthwisePixels; ++i)
          AddDots<kVnni>(sums[i], LoadWords(words + i * line.pixel_stride), factor);
      }
#pragma GCC unroll 7
      for (int i = 0; i < kDepthwisePixels; ++i)
        hn::StoreU(sums[i], d32, to + (first + i) * width + channel);
    }
  }
}

template <bool kVnni>
constexpr IntegerLoops kIntegerLoops = {kLanes,          kPanelVectors, !kVnni,
                                        Multiply<kVnni>, Interleave,    Depthwise<kVnni>};

IntegerLoops IntegerLoopsOf() {
  if (UsesVnni(8 * kVectorBytes)) return kIntegerLoops<kMayHaveVnni>;
  return kIntegerLoops<false>;
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(IntegerLoopsOf);

IntegerLoops FindIntegerLoops() { return HWY_DYNAMIC_DISPATCH(IntegerLoopsOf)(); }

}  // namespace weir::cpu
#endif
