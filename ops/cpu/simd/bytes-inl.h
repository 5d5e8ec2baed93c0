// What the vector code for quantised numbers shares. Highway includes this once for each target.

#if defined(WEIR_OPS_CPU_SIMD_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_OPS_CPU_SIMD_BYTES_INL_H_
#undef WEIR_OPS_CPU_SIMD_BYTES_INL_H_
#else
#define WEIR_OPS_CPU_SIMD_BYTES_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "weir/core/half.h"
#include "weir/core/intrinsics/processor.h"
#include "weir/ops/cpu/simd/instructions.h"
#include "weir/ops/cpu/simd/sum-inl.h"
#include "weir/ops/cpu/simd/tile_loops.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<float> df;
inline constexpr hn::ScalableTag<int32_t> d32;
inline constexpr hn::ScalableTag<int16_t> d16;
inline constexpr hn::ScalableTag<uint8_t> du8;
inline constexpr hn::ScalableTag<int8_t> d8;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<int32_t>>;  // Sums, or quads of bytes.

inline constexpr int64_t kLanes = hn::MaxLanes(d32);
inline constexpr int64_t kVectorBytes = 4 * kLanes;
inline constexpr bool kMayHaveVnni = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

HWY_INLINE Words LoadWords(const void* from) {
  return hn::BitCast(d32, hn::LoadU(du8, static_cast<const uint8_t*>(from)));
}

HWY_INLINE Words RepeatedQuad(const void* from) {
  int32_t quad = 0;
  std::memcpy(&quad, from, sizeof(quad));
  return hn::Set(d32, quad);
}

// Adds the products of the unsigned bytes of `a` with the signed ones of `b`. With VNNI, each four
// go to a 32-bit sum. Without, each two go to a 16-bit sum, which the caller must keep from
// overflowing.
template <bool kVnni>
HWY_INLINE void AddProducts(Words& sums, Words a, Words b) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if constexpr (kVnni) {
#if HWY_TARGET == HWY_AVX3
    WEIR_DOT_QUADS_512(sums.raw, a.raw, b.raw);
#else
    WEIR_DOT_QUADS_256(sums.raw, a.raw, b.raw);
#endif
  } else {
    WEIR_ADD_SHORTS(sums.raw,
                    hn::SatWidenMulPairwiseAdd(d16, hn::BitCast(du8, a), hn::BitCast(d8, b)).raw);
  }
#else
  sums =
      hn::BitCast(d32, hn::BitCast(d16, sums) + hn::SatWidenMulPairwiseAdd(d16, hn::BitCast(du8, a),
                                                                           hn::BitCast(d8, b)));
#endif
}

// From 16-bit sums to 32-bit ones.
HWY_INLINE Words QuadSums(Words pairs) {
  return hn::WidenMulPairwiseAdd(d32, hn::BitCast(d16, pairs), hn::Set(d16, 1));
}

// AddProducts to 32-bit sums, with or without VNNI.
template <bool kVnni>
HWY_INLINE void AddDots(Words& sums, Words a, Words b) {
  if constexpr (kVnni) return AddProducts<true>(sums, a, b);
  sums += hn::WidenMulPairwiseAdd(
      d32, hn::SatWidenMulPairwiseAdd(d16, hn::BitCast(du8, a), hn::BitCast(d8, b)),
      hn::Set(d16, 1));
}

// Beside this number floats have no fraction, so adding it rounds to the nearest, and to even.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr int32_t kRounderBits = 0x4b400000;

// round(x) + shift, for an `x` below 2^22.
template <typename D>
HWY_INLINE auto RoundedPlus(D d, hn::Vec<D> x, int32_t shift) {
  const hn::RebindToSigned<D> integers;
  return hn::BitCast(integers, x + hn::Set(d, kRounder)) + hn::Set(integers, shift - kRounderBits);
}

template <typename D>
HWY_INLINE hn::Vec<D> LoadBytes(D d, const uint8_t* from) {
  const hn::RebindToSigned<D> integers;
  return hn::ConvertTo(d, hn::PromoteTo(integers, hn::LoadU(hn::Rebind<uint8_t, D>(), from)));
}

template <typename D>
HWY_INLINE hn::Vec<D> LoadFloat16(D d, const Float16* from) {
  if constexpr (HWY_TARGET == HWY_SSE2) {
    float wide[hn::MaxLanes(D())];  // Highway's stand-in takes infinity for a number.
    std::copy_n(from, hn::MaxLanes(d), wide);
    return hn::LoadU(d, wide);
  }
  return hn::PromoteTo(
      d, hn::LoadU(hn::Rebind<hwy::float16_t, D>(), reinterpret_cast<const hwy::float16_t*>(from)));
}

// Stores the low byte of each.
template <typename V>
HWY_INLINE void StoreBytes(V words, void* to) {
  const hn::RebindToUnsigned<hn::DFromV<V>> wide;
  const hn::Rebind<uint8_t, decltype(wide)> narrow;
  hn::StoreU(hn::TruncateTo(narrow, hn::BitCast(wide, words)), narrow, static_cast<uint8_t*>(to));
}

// c = epilogue(value(piece, i, j)) for a matrix of results.
HWY_INLINE void StoreWithEpilogue(int64_t rows, int64_t columns, const auto& value,
                                  const TileEpilogue& epilogue, Strided<float> c) {
  const auto [bias, term, low, high] = epilogue;
  ForEachPiece<float>(columns, [=](auto piece, size_t j) HWY_ATTR {
    const auto shift = bias != nullptr ? hn::LoadU(piece, bias + j) : hn::Zero(piece);
    for (int64_t i = 0; i < rows; ++i) {
      auto y = value(piece, i, j) + shift;
      if (term.data != nullptr) y += hn::LoadU(piece, term.data + i * term.row_stride + j);
      hn::StoreU(ClampKeepingNan(y, hn::Set(piece, low), hn::Set(piece, high)), piece,
                 c.data + i * c.row_stride + j);
    }
  });
}

// Weights come from memory, and the processor's own prefetcher stops at the end of each page.
HWY_INLINE void FetchAhead(const void* weights, int64_t bytes) {
  constexpr uintptr_t kDistance = 2048;
#pragma GCC unroll 4
  for (int64_t i = 0; i < bytes; i += kCacheLine) {
    const uintptr_t ahead = reinterpret_cast<uintptr_t>(weights) + kDistance + i;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the last panel.
    __builtin_prefetch(reinterpret_cast<void*>(ahead));
  }
}

}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEIR_OPS_CPU_SIMD_BYTES_INL_H_
