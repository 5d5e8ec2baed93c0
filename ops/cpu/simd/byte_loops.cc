#include "weir/ops/cpu/simd/byte_loops.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/byte_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

// To the range of `how` about its zero. NaN becomes the lowest.
template <typename D>
HWY_INLINE hn::Vec<D> InRange(D d, hn::Vec<D> x, const Quantization& how) {
  return hn::Min(hn::Max(x, hn::Set(d, static_cast<float>(how.low - how.zero))),
                 hn::Set(d, static_cast<float>(how.high - how.zero)));
}

template <typename D>
HWY_INLINE hn::Vec<D> Real(D d, const uint8_t* x, const Quantization& how) {
  auto y = (LoadBytes(d, x) - hn::Set(d, static_cast<float>(how.zero))) * hn::Set(d, how.scale);
  WEIR_HIDE_VECTOR(y.raw);  // It is rounded before any sum, as a step of its own would.
  return y;
}

void Quantize(const float* x, int64_t count, const Quantization& given, uint8_t* y) {
  ForEachPiece<float>(count, [=, how = given](auto d, size_t i) HWY_ATTR {
    const auto scaled = hn::LoadU(d, x + i) / hn::Set(d, how.scale);
    StoreBytes(RoundedPlus(d, InRange(d, scaled, how), how.zero), y + i);
  });
}

void Dequantize(const uint8_t* x, int64_t count, const Quantization& given, float* y) {
  ForEachPiece<float>(count, [=, how = given](auto d, size_t i)
                                 HWY_ATTR { hn::StoreU(Real(d, x + i, how), d, y + i); });
}

template <bool kAdds>
void Combine(const uint8_t* a, const uint8_t* b, int64_t count, const Quantizations& given,
             float* y) {
  ForEachPiece<float>(count, [=, how = given](auto d, size_t i) HWY_ATTR {
    const auto first = Real(d, a + i, how[0]), second = Real(d, b + i, how[1]);
    hn::StoreU(kAdds ? first + second : first * second, d, y + i);
  });
}

// Returns how many it has done.
HWY_INLINE int64_t LookUpVectors(const uint8_t* x, int64_t count, const ByteTable& table,
                                 uint8_t* y) {
  int64_t done = 0;
#if HWY_TARGET == HWY_AVX3
  // Four registers hold the table as pairs of bytes.
  const hn::ScalableTag<uint16_t> d;
  const hn::Rebind<uint8_t, decltype(d)> narrow;
  const auto part = [&](int i) HWY_ATTR { return hn::BitCast(d, LoadWords(&table[64 * i])); };
  for (; done + 32 <= count; done += 32) {
    const auto bytes = hn::PromoteTo(d, hn::LoadU(narrow, x + done));
    const auto places = hn::IndicesFromVec(d, hn::ShiftRight<1>(bytes) & hn::Set(d, 63));
    const auto pairs = hn::IfThenElse(hn::TestBit(bytes, hn::Set(d, 128)),
                                      hn::TwoTablesLookupLanes(d, part(2), part(3), places),
                                      hn::TwoTablesLookupLanes(d, part(0), part(1), places));
    const auto found =
        hn::IfThenElse(hn::TestBit(bytes, hn::Set(d, 1)), hn::ShiftRight<8>(pairs), pairs);
    hn::StoreU(hn::TruncateTo(narrow, found), narrow, y + done);
  }
#elif HWY_TARGET == HWY_AVX2
  // A shuffle reads 16 entries, and gives zero for a place whose top bit is set.
  for (; done + 32 <= count; done += 32) {
    auto bytes = hn::LoadU(du8, x + done), found = hn::Zero(du8);
#pragma GCC unroll 16
    for (int first = 0; first < 256; first += 16, bytes -= hn::Set(du8, 16)) {
      found |= hn::TableLookupBytesOr0(hn::LoadDup128(du8, &table[first]),
                                       hn::SaturatedAdd(bytes, hn::Set(du8, 112)));
    }
    hn::StoreU(found, du8, y + done);
  }
#else
  std::ignore = std::tie(x, count, table, y);
#endif
  return done;
}

void LookUp(Strided<const uint8_t> x, int64_t rows, int64_t columns, const ByteTable& table,
            Strided<uint8_t> y) {
  if (x.row_stride == columns && y.row_stride == columns) columns *= std::exchange(rows, 1);
  for (int64_t i = 0; i < rows; ++i) {
    const uint8_t* from = x.data + i * x.row_stride;
    uint8_t* to = y.data + i * y.row_stride;
    for (int64_t j = LookUpVectors(from, columns, table, to); j < columns; ++j)
      to[j] = table[from[j]];
  }
}

Extremes ExtremesOf(const float* x, int64_t count) {
  Floats low[2] = {hn::Zero(df), hn::Zero(df)}, high[2] = {low[0], low[1]};
  auto unordered = hn::IsNaN(low[0]);
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Floats both[] = {hn::LoadU(df, x + i), hn::LoadU(df, x + i + kLanes)};
    unordered = hn::Or(unordered, hn::IsEitherNaN(both[0], both[1]));
#pragma GCC unroll 2
    for (int k = 0; k < 2; ++k) {
      low[k] = hn::Min(low[k], both[k]);
      high[k] = hn::Max(high[k], both[k]);
    }
  }
  Extremes found = {hn::ReduceMin(df, hn::Min(low[0], low[1])),
                    hn::ReduceMax(df, hn::Max(high[0], high[1]))};
  bool has_nan = !hn::AllFalse(df, unordered);
  for (; i < count; ++i) {
    found = {std::min(found.lowest, x[i]), std::max(found.highest, x[i])};
    has_nan |= std::isnan(x[i]);
  }
  return has_nan ? Extremes{NAN, NAN} : found;
}

template <typename D>
HWY_INLINE hn::Vec<D> SumAt(D d, const Strided<int32_t>& sums, int64_t i, size_t j) {
  return hn::ConvertTo(d, hn::LoadU(hn::RebindToSigned<D>(), sums.data + i * sums.row_stride + j));
}

void SumsToFloats(const Sums& given, const TileEpilogue& epilogue, Strided<float> y) {
  const auto scaled = [sums = given](auto d, int64_t i, size_t j) HWY_ATTR {
    return SumAt(d, sums.values, i, j) * hn::LoadU(d, sums.scales + j);
  };
  StoreWithEpilogue(given.rows, given.columns, scaled, epilogue, y);
}

// Stores finish(d, scaled, i, j) for each, where `scaled` is in range but not rounded.
HWY_INLINE void StoreRescaled(const Sums sums, const float* bias, const Quantization how,
                              const Strided<uint8_t> y, const auto& finish) {
  const auto rescaled = [=](auto d, int64_t i, size_t j, auto scale, auto shift) HWY_ATTR {
    return finish(d, InRange(d, hn::MulAdd(SumAt(d, sums.values, i, j), scale, shift), how), i, j);
  };
  // Several vectors at once are narrowed and stored far faster.
  int64_t left = 0;
  const auto store_strips = [&]<int kVectors>() HWY_ATTR {
    for (; left + kVectors * kLanes <= sums.columns; left += kVectors * kLanes) {
      Floats scales[kVectors], shifts[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        scales[v] = hn::LoadU(df, sums.scales + left + v * kLanes);
        shifts[v] = hn::LoadU(df, bias + left + v * kLanes);
      }
      for (int64_t i = 0; i < sums.rows; ++i) {
        const auto pair = [&](int v) HWY_ATTR {
          return hn::OrderedDemote2To(
              d16, rescaled(df, i, left + v * kLanes, scales[v], shifts[v]),
              rescaled(df, i, left + (v + 1) * kLanes, scales[v + 1], shifts[v + 1]));
        };
        uint8_t* to = y.data + i * y.row_stride + left;
        if constexpr (kVectors == 4) {
          hn::StoreU(hn::OrderedDemote2To(du8, pair(0), pair(2)), du8, to);
        } else {
          const hn::Half<decltype(du8)> half;
          hn::StoreU(hn::DemoteTo(half, pair(0)), half, to);
        }
      }
    }
  };
  store_strips.template operator()<4>();
  store_strips.template operator()<2>();
  const auto store_piece = [=](auto d, size_t j) HWY_ATTR {
    const auto scale = hn::LoadU(d, sums.scales + j), shift = hn::LoadU(d, bias + j);
    for (int64_t i = 0; i < sums.rows; ++i)
      StoreBytes(rescaled(d, i, j, scale, shift), y.data + i * y.row_stride + j);
  };
  ForEachPiece<float>(sums.columns, store_piece, left);
}

HWY_FLATTEN void SumsToBytes(const Sums& sums, const float* bias, const Quantization& how,
                             const ByteResidual& residual, Strided<uint8_t> y) {
  if (residual.bytes.data == nullptr) {
    return StoreRescaled(sums, bias, how, y,
                         [zero = how.zero](auto d, auto scaled, int64_t, size_t)
                             HWY_ATTR { return RoundedPlus(d, scaled, zero); });
  }
  const auto [bytes, terms, total] = residual;
  const float own = terms[0].scale / total.scale, other = terms[1].scale / total.scale;
  const float own_zero = kRounder + static_cast<float>(terms[0].zero - how.zero);
  const auto other_zero = static_cast<float>(terms[1].zero);
  StoreRescaled(sums, bias, how, y, [=](auto d, auto scaled, int64_t i, size_t j) HWY_ATTR {
    const auto first = (scaled + hn::Set(d, kRounder)) - hn::Set(d, own_zero);
    const auto second =
        LoadBytes(d, bytes.data + i * bytes.row_stride + j) - hn::Set(d, other_zero);
    const auto sum = hn::MulAdd(first, hn::Set(d, own), second * hn::Set(d, other));
    return RoundedPlus(d, InRange(d, sum, total), total.zero);
  });
}

void Maxima(const ByteWindow& given, uint8_t* y) {
  ForEachPiece<uint8_t>(given.channels, [=, window = given](auto d, size_t j) HWY_ATTR {
    auto most = hn::Zero(d);
    for (int64_t line = 0; line < window.lines; ++line) {
      const uint8_t* first = window.first + line * window.line_stride + j;
      for (int64_t cell = 0; cell < window.cells; ++cell)
        most = hn::Max(most, hn::LoadU(d, first + cell * window.channels));
    }
    hn::StoreU(most, d, y + j);
  });
}

void InterleaveThree(const uint8_t* planes, int64_t plane_stride, int64_t count, uint8_t* y) {
  ForEachVector<uint8_t>(count, [=](auto d, size_t i) HWY_ATTR {
    const uint8_t* x = planes + i;
    hn::StoreInterleaved3(hn::LoadU(d, x), hn::LoadU(d, x + plane_stride),
                          hn::LoadU(d, x + 2 * plane_stride), d, y + 3 * i);
  });
}

void AddUp(const uint8_t* x, int64_t rows, int64_t columns, int64_t* totals) {
  constexpr int64_t kBandRows = 256;  // The sums of so many fit 16 bits.
  for (int64_t first = 0; first < rows; first += kBandRows) {
    const int64_t end = std::min(first + kBandRows, rows);
    ForEachPiece<uint16_t>(columns, [=](auto d, size_t j) HWY_ATTR {
      const hn::Rebind<uint8_t, decltype(d)> narrow;
      auto sums = hn::Zero(d);
#pragma GCC unroll 4
      for (int64_t i = first; i < end; ++i)
        sums += hn::PromoteTo(d, hn::LoadU(narrow, x + i * columns + j));
      uint16_t each[hn::MaxLanes(d)];
      hn::StoreU(sums, d, each);
      for (size_t k = 0; k < hn::MaxLanes(d); ++k) totals[j + k] += each[k];
    });
  }
}

ByteLoops ByteLoopsOf() {
  return {Quantize,     Dequantize,  Combine<true>, Combine<false>,  LookUp, ExtremesOf,
          SumsToFloats, SumsToBytes, Maxima,        InterleaveThree, AddUp};
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(ByteLoopsOf);

ByteLoops FindByteLoops() { return HWY_DYNAMIC_DISPATCH(ByteLoopsOf)(); }

}  // namespace weir::cpu
#endif
