#include "weir/ops/cpu/simd/paired_loops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "weir/core/intrinsics/processor.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/paired_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

using namespace tiles;  // NOLINT(google-build-using-namespace)
using Vector = hn::Vec<D>;

// The power of two that is nearest to a positive number, within the range that has reciprocals.
template <typename V>
HWY_INLINE V NearestPower(V x) {
  const hn::DFromV<V> df;
  x = hn::Clamp(x * hn::Set(df, std::numbers::sqrt2_v<float>), hn::Set(df, 0x1p-126F),
                hn::Set(df, 0x1p126F));
  return hn::And(x, hn::Inf(df));
}

HWY_INLINE float Reciprocal(float scale) { return scale == 0 ? 0 : 1 / scale; }

HWY_INLINE float* VectorAt(Panels b, int64_t row, int64_t column) {
  return b.data + column / kPanelWidth * b.panel_stride + row * b.row_stride + column % kPanelWidth;
}

void MeasureRows(Panels b, int64_t depth, float* row_scales) {
  for (int64_t k = 0; k < depth; ++k) {
    Vector sum = hn::Zero(d);
    for (int64_t j = 0; j < b.columns; j += kLanes) sum += hn::Abs(hn::LoadU(d, VectorAt(b, k, j)));
    const float mean = hn::ReduceSum(d, sum) / static_cast<float>(b.columns);
    // With every other pair negated, the products a0 * a1 cancel even after a ReLU.
    const float sign = k % 6 == 0 ? -1 : 1;
    row_scales[k] = mean == 0 || !std::isfinite(mean)
                        ? mean
                        : sign * hn::GetLane(NearestPower(hn::Set(d, mean)));
  }
}

bool MeasureColumns(Panels b, int64_t depth, const float* row_scales, float* column_scales) {
  // How many weights may be under such a part of their column's mean. Of normal ones, 8% are under
  // the first, and 0.25% under the second.
  struct Limit {
    float part;
    int64_t count;
  };
  const std::array<Limit, 4> limits = {
      {{0x1p-3F, depth / 3}, {0x1p-8F, depth / 48 + 8}, {0x1p-12F, 7}, {0x1p-16F, 3}}};
  bool even = std::all_of(row_scales, row_scales + depth, [](float x) { return std::isfinite(x); });
  for (int64_t j = 0; even && j < RoundedUp(b.columns, kPanelWidth); j += kLanes) {
    const auto each_size = [&](const auto& visit) HWY_ATTR {
      for (int64_t k = 0; k < depth; ++k) {
        if (row_scales[k] != 0)
          visit(hn::Abs(hn::LoadU(d, VectorAt(b, k, j)) * hn::Set(d, 1 / row_scales[k])));
      }
    };
    Vector mean = hn::Zero(d), counts[] = {mean, mean, mean, mean};
    each_size([&](Vector size) HWY_ATTR { mean += size; });
    mean /= hn::Set(d, static_cast<float>(depth));
    const Vector factor =
        hn::IfThenElseZero(mean > hn::Zero(d), hn::Set(d, 1) / NearestPower(mean));
    Vector before = hn::Zero(d), neighbours = before;
    each_size([&](Vector size) HWY_ATTR {
      neighbours = hn::MulAdd(before, size * factor, neighbours);
      before = size * factor;
#pragma GCC unroll 4
      for (size_t i = 0; i < limits.size(); ++i)
        counts[i] += hn::IfThenElseZero(size < mean * hn::Set(d, limits[i].part), hn::Set(d, 1));
    });
    // Neighbours' products are about 1 or 2 each. A far larger one would swamp the running sum.
    even &= hn::AllTrue(d, neighbours < hn::Set(d, 6 * static_cast<float>(depth)));
    for (size_t i = 0; i < limits.size(); ++i)
      even &= hn::AllTrue(d, counts[i] <= hn::Set(d, static_cast<float>(limits[i].count)));
    hn::StoreU(hn::IfThenElseZero(mean > hn::Zero(d), NearestPower(mean)), d, column_scales + j);
  }
  return even;
}

void BalanceWeights(Panels b, int64_t depth, const float* row_scales, ColumnTerms terms) {
  for (int64_t j = 0; j < RoundedUp(b.columns, kPanelWidth); j += kLanes) {
    const Vector scale = hn::LoadU(d, terms.scales + j);
    const Vector factor = hn::IfThenElseZero(scale > hn::Zero(d), hn::Set(d, 1) / scale);
    Vector start = hn::Zero(d), before = start;
    for (int64_t k = 0; k < depth; ++k) {
      float* place = VectorAt(b, k, j);
      const Vector weight = hn::LoadU(d, place) * hn::Set(d, Reciprocal(row_scales[k])) * factor;
      hn::StoreU(weight, d, place);
      if (k % 3 == 1 && k + 1 < depth) start = hn::NegMulAdd(before, weight, start);
      before = weight;
    }
    hn::StoreU(start, d, terms.starts + j);
  }
}

// What follows the elements of a balanced row.
enum Finding : uint8_t { kStart, kScale, kPairs };

HWY_INLINE float* FindingsOf(const BalancedRows& a, int64_t row) {
  return a.data + (row + 1) * a.stride() - BalancedRows::kUnit;
}

// A row is paired if its elements are as spread out as this many equal ones, at least.
constexpr float kFewestElements = 6;

// Rows are measured side by side, so that none waits for its own sums.
constexpr int kMeasuredRows = 4;
constexpr hn::FixedTag<float, kMeasuredRows> d4;

// The sum of the lanes of each.
HWY_INLINE hn::Vec<decltype(d4)> SumsOf(const Vector (&x)[kMeasuredRows]) {
  const hn::Repartition<double, D> dd;
  const auto zip = [&](auto tag, Vector a, Vector b) HWY_ATTR {
    const auto u = hn::BitCast(tag, a), v = hn::BitCast(tag, b);
    return hn::BitCast(d, hn::InterleaveLower(tag, u, v)) +
           hn::BitCast(d, hn::InterleaveUpper(tag, u, v));
  };
  const auto fold = [](const auto& self, auto sums) HWY_ATTR {
    const hn::Half<hn::DFromV<decltype(sums)>> half;
    if constexpr (hn::MaxLanes(half) < kMeasuredRows) {
      return sums;
    } else {
      return self(self, hn::LowerHalf(half, sums) + hn::UpperHalf(half, sums));
    }
  };
  return fold(fold, zip(dd, zip(d, x[0], x[1]), zip(d, x[2], x[3])));
}

// Ones at the second element of each three.
constexpr auto kSeconds = [] {
  std::array<float, 3 * kLanes> ones{};
  for (size_t k = 1; k < ones.size(); k += 3) ones[k] = 1;
  return ones;
}();

HWY_FLATTEN void Balance(Strided<const float> from, const float* row_scales, BalancedRows to) {
  const int64_t depth = to.depth, whole = (depth - 1) / kLanes * kLanes;
  const hn::RebindToSigned<D> di;
  const auto one_back = hn::IndicesFromVec(d, hn::Iota(di, kLanes - 1));
  // The last vector may be a part of one, and may end with a pair that has no third.
  const auto last = hn::FirstN(d, depth - whole);
  const Vector last_seconds = hn::IfThenElseZero(hn::FirstN(d, depth - 1 - whole),
                                                 hn::LoadU(d, &kSeconds[whole % (3 * kLanes)]));
  const auto load_last = [&](const float* row) HWY_ATTR {
    return HWY_MEM_OPS_MIGHT_FAULT ? hn::LoadN(d, row + whole, depth - whole)
                                   : hn::MaskedLoad(last, d, row + whole);
  };
  for (int64_t first = 0; first < to.rows; first += kMeasuredRows) {
    const int64_t count = std::min<int64_t>(kMeasuredRows, to.rows - first);
    const float* rows[kMeasuredRows];
    Vector sizes[kMeasuredRows], squares[kMeasuredRows], pairs[kMeasuredRows],
        before[kMeasuredRows];
#pragma GCC unroll 4
    for (int i = 0; i < kMeasuredRows; ++i) {
      rows[i] = from.data + (first + std::min<int64_t>(i, count - 1)) * from.row_stride;
      sizes[i] = squares[i] = pairs[i] = before[i] = hn::Zero(d);
    }
    const auto measure = [&](int i, Vector x, Vector seconds) HWY_ATTR {
      sizes[i] += hn::Abs(x);
      squares[i] = hn::MulAdd(x, x, squares[i]);
      pairs[i] =
          hn::NegMulAdd(x * seconds, hn::TwoTablesLookupLanes(d, before[i], x, one_back), pairs[i]);
      before[i] = x;
    };
    for (int64_t k = 0, phase = 0; k < whole;
         k += kLanes, phase = phase == 2 * kLanes ? 0 : phase + kLanes) {
#pragma GCC unroll 4
      for (int i = 0; i < kMeasuredRows; ++i)
        measure(i, hn::LoadU(d, rows[i] + k) * hn::LoadU(d, row_scales + k),
                hn::LoadU(d, &kSeconds[phase]));
    }
    const Vector last_scales = hn::IfThenElseZero(last, hn::LoadU(d, row_scales + whole));
#pragma GCC unroll 4
    for (int i = 0; i < kMeasuredRows; ++i)
      measure(i, load_last(rows[i]) * last_scales, last_seconds);

    const auto size = SumsOf(sizes), square = SumsOf(squares), one = hn::Set(d4, 1);
    // Where the squares overflow or underflow, or are NaN, these comparisons fail.
    const auto spread = hn::And(size * size > hn::Set(d4, kFewestElements) * square,
                                square > hn::Set(d4, 0x1p-100F));
    const auto zero = size == hn::Zero(d4);
    const auto scale = hn::IfThenElse(
        spread, NearestPower(hn::Sqrt(square * hn::Set(d4, 1 / static_cast<float>(depth)))), one);
    const auto factor = one / scale;
    HWY_ALIGN float found[4][kMeasuredRows];
    hn::Store(SumsOf(pairs) * factor * factor, d4, found[kStart]);
    hn::Store(hn::IfThenZeroElse(zero, scale), d4, found[kScale]);
    hn::Store(hn::IfThenElseZero(hn::Or(spread, zero), one), d4, found[kPairs]);
    hn::Store(factor, d4, found[3]);
    for (int64_t i = 0; i < count; ++i) {
      const float* row = from.data + (first + i) * from.row_stride;
      float* balanced = to.data + (first + i) * to.stride();
      const Vector times = hn::Set(d, found[3][i]);
#pragma GCC unroll 2
      for (int64_t k = 0; k < whole; k += kLanes)
        hn::StoreU(hn::LoadU(d, row + k) * hn::LoadU(d, row_scales + k) * times, d, balanced + k);
      hn::StoreU(load_last(row) * last_scales * times, d, balanced + whole);
      for (const Finding finding : {kStart, kScale, kPairs})
        FindingsOf(to, first + i)[finding] = found[finding][i];
    }
  }
}

// Rows that are all paired, or none of which is.
struct AlikeRows : BalancedRows {
  ColumnTerms terms;
  bool paired;
};

struct PairedTiles {
  static constexpr int kRows = kPairedTileRows;

  template <int kRows, int kVectors>
  static HWY_INLINE void AddUp(const AlikeRows& a, const Strip& strip, int64_t tile, int64_t first,
                               Vector (&sums)[kRows][kVectors]) {
    const auto each = [&](const auto& visit) HWY_ATTR {
#pragma GCC unroll 24
      for (int n = 0; n < kRows * kVectors; ++n) {
        constexpr bool kWide = kVectors > 4;
        visit(kWide ? n % kRows : n / kVectors, kWide ? n / kRows : n % kVectors);
      }
    };
    const float* rows[kRows];
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) rows[i] = a.data + (first + i) * a.stride();
    const int64_t findings = a.stride() - BalancedRows::kUnit, panel_stride = strip.b.panel_stride;
    const ColumnTerms terms = a.terms.From(strip.left);
    const float* b = strip.b.data;
    const auto weights = [&](int k, int v) HWY_ATTR {
      return hn::LoadU(d, b + v / 2 * panel_stride + k * kPanelWidth + v % 2 * kLanes);
    };
    const auto add_products = [&](int64_t k, int step) HWY_ATTR {
      each([&](int i, int v) HWY_ATTR {
        sums[i][v] = hn::MulAdd(hn::Set(d, rows[i][k + step]), weights(step, v), sums[i][v]);
      });
    };

    int64_t k = 0;
    if (a.paired) {
      each([&](int i, int v) HWY_ATTR {
        sums[i][v] =
            hn::Set(d, rows[i][findings + kStart]) + hn::LoadU(d, terms.starts + v * kLanes);
      });
      constexpr int kPanels = (kVectors + 1) / 2;
      const uintptr_t step = 3 * strip.share, panel_bytes = panel_stride * sizeof(float);
      uintptr_t ahead = reinterpret_cast<uintptr_t>(strip.b.next) + tile * strip.share * a.depth;
      for (const int64_t end = a.depth / 3 * 3; k != end;
           k += 3, b += 3 * kPanelWidth, ahead += step) {
        WEIR_HIDE_NUMBER(k);  // Or else each row gets a pointer that moves.
        if constexpr (kRows > kTileRows / 2) {
#pragma GCC unroll 4
          for (int p = 0; p < kPanels; ++p) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the last panel.
            __builtin_prefetch(reinterpret_cast<void*>(ahead + p * panel_bytes), 0, 2);
          }
        } else {
#pragma GCC unroll 3
          for (int i = 0; i < 3; ++i) FetchAhead<kPanels>(b + i * kPanelWidth, panel_stride);
        }
        each([&](int i, int v) HWY_ATTR {
          sums[i][v] = hn::MulAdd(hn::Set(d, rows[i][k]) + weights(1, v),
                                  hn::Set(d, rows[i][k + 1]) + weights(0, v), sums[i][v]);
          WEIR_HIDE_VECTOR(sums[i][v].raw);  // Or else it moves from register to register.
        });
        add_products(k, 2);
      }
    } else {
      each([&](int i, int v) HWY_ATTR { sums[i][v] = hn::Zero(d); });
    }
    for (; k < a.depth; ++k, b += kPanelWidth) add_products(k, 0);
    each([&](int i, int v) HWY_ATTR {
      sums[i][v] = sums[i][v] * hn::Set(d, rows[i][findings + kScale]) *
                   hn::LoadU(d, terms.scales + v * kLanes);
    });
  }
};

void MultiplyPaired(BalancedRows a, Panels b, ColumnTerms terms, const TileEpilogue& epilogue,
                    Strided<float> c) {
  for (int64_t first = 0, end = 0; first < a.rows; first = end) {
    const float pairs = FindingsOf(a, first)[kPairs];
    while (end < a.rows && FindingsOf(a, end)[kPairs] == pairs) ++end;
    TileEpilogue part = epilogue;
    part.term = epilogue.term.From(first, 0);
    const AlikeRows rows = {{a.data + first * a.stride(), end - first, a.depth}, terms, pairs != 0};
    MultiplyByTiles<PairedTiles>(rows, rows.rows, b, part, c.From(first, 0));
  }
}

PairedLoops PairedLoopsOf() {
  return {MeasureRows, MeasureColumns, BalanceWeights, Balance, MultiplyPaired};
}

bool HasWidestVectors() { return HWY_TARGET == HWY_AVX3; }

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(PairedLoopsOf);
HWY_EXPORT(HasWidestVectors);

PairedLoops FindPairedLoops() { return HWY_DYNAMIC_DISPATCH(PairedLoopsOf)(); }

// Zen 5 has two adders beside its two multipliers. A tile needs the 32 registers of AVX-512.
bool PairingPays() {
  static const bool has_adders = processor::Design().starts_with("amd-26-");
  return has_adders && HWY_DYNAMIC_DISPATCH(HasWidestVectors)();
}

}  // namespace weir::cpu
#endif
