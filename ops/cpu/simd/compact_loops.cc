#include "weir/ops/cpu/simd/compact_loops.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "weir/core/half.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/compact_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

constexpr WeightFormat kBytes = WeightFormat::kBytes, kNibbles = WeightFormat::kNibbles;

constexpr int64_t kPanelWidth = 2 * kLanes;

template <WeightFormat kFormat>
constexpr int64_t kChunkBytes = kChunkRows * kPanelWidth * BitsOf(kFormat) / 8;

HWY_INLINE Floats LoadBFloat16(const void* from) {
  return hn::PromoteTo(df, hn::LoadU(hn::Rebind<hwy::bfloat16_t, decltype(df)>(),
                                     static_cast<const hwy::bfloat16_t*>(from)));
}

// Vector `v` of the scales of the block at `data`, and of its zeros if it has them.
HWY_INLINE Floats ScalesAt(const CompactPanels& b, const uint8_t* data, int v) {
  if (b.scales == kFloat32) return hn::BitCast(df, LoadWords(data + v * kVectorBytes));
  if (b.scales == kFloat16)
    return LoadFloat16(df, reinterpret_cast<const Float16*>(data) + v * kLanes);
  return LoadBFloat16(data + v * kVectorBytes / 2);
}
HWY_INLINE Floats ZerosAt(const CompactPanels& b, const uint8_t* data, int v) {
  return hn::BitCast(df, LoadWords(data + b.head_bytes + (v - 2) * kVectorBytes));
}

// One block of a panel.
struct Block {
  HWY_INLINE Block(const CompactPanels& b, const uint8_t* data) : chunks(data + b.head_bytes) {
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      scales[v] = ScalesAt(b, data, v);
      zeros[v] = b.has_zeros ? ZerosAt(b, data, v) : hn::Set(df, static_cast<float>(b.zero));
    }
  }

  const uint8_t* chunks;
  Floats scales[2];
  Floats zeros[2];
};

// Vector `v` of row `k` of a chunk, less its zeros.
template <WeightFormat kFormat>
HWY_INLINE Floats Unscaled(const uint8_t* chunk, int k, int v, Floats zeros) {
  const int64_t place = k * kPanelWidth + v * kLanes;
  if constexpr (kFormat == WeightFormat::kFloat16) {
    return LoadFloat16(df, reinterpret_cast<const Float16*>(chunk) + place);
  } else if constexpr (kFormat == WeightFormat::kBFloat16) {
    return LoadBFloat16(chunk + 2 * place);
  } else {
    constexpr bool kPaired = kFormat == kNibbles;
    const Words quads = LoadWords(chunk + ((kPaired ? 0 : k / 4 * 2) + v) * kVectorBytes);
    const Words values = hn::ShiftRightSame(quads, k % 4 * 8 + (kPaired ? k / 4 * 4 : 0));
    return hn::ConvertTo(df, values & hn::Set(d32, kPaired ? 0xf : 0xff)) - zeros;
  }
}

template <WeightFormat kFormat>
HWY_FLATTEN void Widen(const CompactPanels& from, Stretch rows, Panels to) {
  for (int64_t panel = 0; panel * kPanelWidth < to.columns; ++panel) {
    float* row = to.data + panel * to.panel_stride;
    for (int64_t next = rows.begin; next < rows.end;) {
      const int64_t number = next / from.block_rows, first = number * from.block_rows;
      const Block block(from, from.data + panel * from.panel_bytes + number * from.block_bytes);
      const int64_t end = std::min(first + from.block_rows, rows.end);
      for (const uint8_t* chunk = block.chunks + (next - first) / kChunkRows * kChunkBytes<kFormat>;
           next < end; chunk += kChunkBytes<kFormat>) {
        FetchAhead(chunk, kChunkBytes<kFormat>);
#pragma GCC unroll 8
        for (int k = 0; k < kChunkRows; ++k) {
          if (next % kChunkRows != k || next == end) continue;
#pragma GCC unroll 2
          for (int v = 0; v < 2; ++v) {
            hn::StoreU(Unscaled<kFormat>(chunk, k, v, block.zeros[v]) * block.scales[v], df,
                       row + v * kLanes);
          }
          ++next;
          row += kPanelWidth;
        }
      }
    }
  }
}

// Stores the totals of some rows for the panel that begins at column `left`.
HWY_NOINLINE HWY_FLATTEN void FinishPanel(const float* totals, int64_t first, int64_t rows,
                                          int64_t left, const CompactPanels& b,
                                          TileEpilogue epilogue, Strided<float> c) {
  if (epilogue.bias != nullptr) epilogue.bias += left;
  epilogue.term = epilogue.term.From(first, left);
  const auto total = [=](auto piece, int64_t i, size_t j)
                         HWY_ATTR { return hn::LoadU(piece, totals + i * kPanelWidth + j); };
  StoreWithEpilogue(rows, std::min(kPanelWidth, b.columns - left), total, epilogue,
                    c.From(first, left));
}

template <WeightFormat kFormat, int kRows = kThinRows>
HWY_FLATTEN void MultiplyThin(const float* a, int64_t rows, const CompactPanels& b,
                              const TileEpilogue& epilogue, Strided<float> c) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyThin<kFormat, kRows - 1>(a, rows, b, epilogue, c);
  }
  constexpr int kChains = kThinRows / kRows;  // Fewer sums would each wait for itself.
  const int64_t depth = b.blocks * b.block_rows;
  for (int64_t left = 0; left < b.columns; left += kPanelWidth) {
    HWY_ALIGN float totals[kRows * kPanelWidth] = {};
    const uint8_t* data = b.data + left / kPanelWidth * b.panel_bytes;
    for (int64_t first = 0; first < depth; first += b.block_rows, data += b.block_bytes) {
      const Block block(b, data);
      FetchAhead(data, 2 * kVectorBytes);
      Floats sums[kChains][2 * kRows];
#pragma GCC unroll 8
      for (int n = 0; n < kChains * 2 * kRows; ++n) sums[n % kChains][n / kChains] = hn::Zero(df);
      const uint8_t* chunk = block.chunks;
      for (const float* x = a + first; x < a + first + b.block_rows;
           x += kChunkRows, chunk += kChunkBytes<kFormat>) {
        FetchAhead(chunk, kChunkBytes<kFormat>);
#pragma GCC unroll 16
        for (int n = 0; n < 2 * kChunkRows; ++n) {
          const int k = n / 2, v = n % 2;
          const Floats weights = Unscaled<kFormat>(chunk, k, v, block.zeros[v]);
#pragma GCC unroll 4
          for (int i = 0; i < kRows; ++i) {
            Floats& sum = sums[k % kChains][2 * i + v];
            sum = hn::MulAdd(hn::Set(df, x[i * depth + k]), weights, sum);
          }
        }
      }
#pragma GCC unroll 8
      for (int n = 0; n < 2 * kRows; ++n) {
#pragma GCC unroll 3
        for (int chain = 1; chain < kChains; ++chain) sums[0][n] += sums[chain][n];
        float* total = totals + n * kLanes;
        hn::Store(hn::MulAdd(sums[0][n], block.scales[n % 2], hn::Load(df, total)), df, total);
      }
    }
    FinishPanel(totals, 0, kRows, left, b, epilogue, c);
  }
}

HWY_FLATTEN void Round(const float* row, int64_t count, RoundedGroup* group) {
  constexpr int kVectors = RoundedGroup::kSize / kLanes;
  for (const float* x = row; x < row + count; x += RoundedGroup::kSize, ++group) {
    Words most = hn::Zero(d32);  // As integers, which ranks NaN above all.
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v)
      most = hn::Max(most, hn::BitCast(d32, hn::Abs(hn::LoadU(df, x + v * kLanes))));
    const Floats largest = hn::Max(hn::Set(df, 1e-30F), hn::BitCast(df, hn::MaxOfLanes(d32, most)));
    const Floats factor = hn::Set(df, 127 / hn::GetLane(largest));
    Words sum = hn::Zero(d32);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Words values = RoundedPlus(df, hn::LoadU(df, x + v * kLanes) * factor, 0);
      StoreBytes(values, group->values + v * kLanes);
      sum += values;
    }
    group->scale = hn::GetLane(largest) * (1.0F / 127);
    group->sum = hn::ReduceSum(d32, sum);
  }
}

// sums += the products of a group of each row with its chunks. With nibbles they fit 16 bits.
template <WeightFormat kFormat, bool kVnni, int kRows>
HWY_INLINE void AddGroups(const RoundedGroup* const (&rows)[kRows], int64_t group,
                          const uint8_t* chunk, Words (&sums)[2 * kRows]) {
#pragma GCC unroll 4
  for (int k = 0; k < RoundedGroup::kSize; k += kChunkRows, chunk += kChunkBytes<kFormat>) {
    if constexpr (kRows <= 2) FetchAhead(chunk, kChunkBytes<kFormat>);
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      Words weights[2];
#pragma GCC unroll 2
      for (int v = 0; v < 2; ++v) {
        weights[v] = LoadWords(chunk + ((kFormat == kBytes ? 2 * half : 0) + v) * kVectorBytes);
        if constexpr (kFormat == kNibbles)
          weights[v] = hn::ShiftRightSame(weights[v], 4 * half) & hn::Set(d32, 0x0f0f0f0f);
      }
#pragma GCC unroll 12
      for (int n = 0; n < 2 * kRows; ++n) {
        const Words quad = RepeatedQuad(rows[n / 2][group].values + k + 4 * half);
        AddProducts<kVnni>(sums[n], weights[n % 2], quad);
      }
    }
  }
}

template <WeightFormat kFormat, bool kVnni, int kRows>
HWY_NOINLINE HWY_FLATTEN void MultiplyRoundedTile(const RoundedGroup* a, const CompactPanels& b,
                                                  const uint8_t* data, uintptr_t ahead,
                                                  uintptr_t step, float* to) {
  constexpr int64_t kGroupBytes = RoundedGroup::kSize / kChunkRows * kChunkBytes<kFormat>;
  const int64_t in_block = b.block_rows / RoundedGroup::kSize, groups = b.blocks * in_block;
  const RoundedGroup* rows[kRows];
  Floats totals[2 * kRows];
#pragma GCC unroll 12
  for (int n = 0; n < 2 * kRows; ++n) {
    rows[n / 2] = a + n / 2 * groups;
    totals[n] = hn::Zero(df);
  }
  for (int64_t group = 0; group < groups; data += b.block_bytes) {
    const uint8_t* chunks = data + b.head_bytes;
    if constexpr (kRows <= 2) FetchAhead(data, 2 * kVectorBytes);
    for (const int64_t end = group + in_block; group < end; ++group, chunks += kGroupBytes) {
      if constexpr (kRows > 2) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the last panel.
        __builtin_prefetch(reinterpret_cast<void*>(ahead += step), 0, 2);
      }
      const auto start = [&](int n)
                             HWY_ATTR { return hn::Set(d32, -b.zero * rows[n / 2][group].sum); };
      Words sums[2 * kRows];
#pragma GCC unroll 12
      for (int n = 0; n < 2 * kRows; ++n) sums[n] = kVnni ? start(n) : hn::Zero(d32);
      AddGroups<kFormat, kVnni>(rows, group, chunks, sums);
      const Floats scales[] = {ScalesAt(b, data, 0), ScalesAt(b, data, 1)};
#pragma GCC unroll 12
      for (int n = 0; n < 2 * kRows; ++n) {
        const RoundedGroup& own = rows[n / 2][group];
        Floats sum = hn::ConvertTo(df, kVnni ? sums[n] : QuadSums(sums[n]) + start(n));
        if (b.has_zeros)
          sum =
              hn::NegMulAdd(ZerosAt(b, data, n % 2), hn::Set(df, static_cast<float>(own.sum)), sum);
        totals[n] = hn::MulAdd(sum * scales[n % 2], hn::Set(df, own.scale), totals[n]);
      }
    }
  }
#pragma GCC unroll 12
  for (int n = 0; n < 2 * kRows; ++n) hn::Store(totals[n], df, to + n * kLanes);
}

template <WeightFormat kFormat, bool kVnni>
void MultiplyRounded(const RoundedGroup* a, int64_t rows, const CompactPanels& b,
                     const TileEpilogue& epilogue, Strided<float> c) {
  constexpr int kMostRows = HWY_TARGET <= HWY_AVX3 ? 6 : 4;
  constexpr auto kTiles = []<int... kLess>(std::integer_sequence<int, kLess...>) {
    return std::array{MultiplyRoundedTile<kFormat, kVnni, kLess + 1>...};
  }(std::make_integer_sequence<int, kMostRows>());
  const int64_t groups = b.blocks * b.block_rows / RoundedGroup::kSize;
  const int64_t tiles = Ceiling(rows, kMostRows);
  const int64_t step = std::min(kCacheLine, Ceiling(b.panel_bytes, tiles * groups));
  const uint8_t* data = b.data;
  for (int64_t left = 0; left < b.columns; left += kPanelWidth, data += b.panel_bytes) {
    uintptr_t ahead = reinterpret_cast<uintptr_t>(data) + b.panel_bytes;
    for (int64_t first = 0; first < rows; first += kMostRows, ahead += groups * step) {
      const int64_t count = std::min<int64_t>(kMostRows, rows - first);
      HWY_ALIGN float totals[kMostRows * kPanelWidth];
      kTiles[count - 1](a + first * groups, b, data, ahead, step, totals);
      FinishPanel(totals, first, count, left, b, epilogue, c);
    }
  }
}

template <WeightFormat kFormat, bool kVnni>
CompactLoops RoundingLoops() {
  return {Widen<kFormat>, MultiplyThin<kFormat>, Round, MultiplyRounded<kFormat, kVnni>};
}

CompactLoops CompactLoopsOf(WeightFormat format) {
  if (format == WeightFormat::kFloat16)
    return {Widen<WeightFormat::kFloat16>, MultiplyThin<WeightFormat::kFloat16>};
  if (format == WeightFormat::kBFloat16)
    return {Widen<WeightFormat::kBFloat16>, MultiplyThin<WeightFormat::kBFloat16>};
  if constexpr (kMayHaveVnni) {
    if (UsesVnni(8 * kVectorBytes))
      return format == kNibbles ? RoundingLoops<kNibbles, kMayHaveVnni>()
                                : RoundingLoops<kBytes, kMayHaveVnni>();
  }
  if (format == kNibbles) return RoundingLoops<kNibbles, false>();
  return {Widen<kBytes>, MultiplyThin<kBytes>};
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(CompactLoopsOf);

CompactLoops FindCompactLoops(WeightFormat format) {
  return HWY_DYNAMIC_DISPATCH(CompactLoopsOf)(format);
}

}  // namespace weir::cpu
#endif
