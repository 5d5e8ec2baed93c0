#include "weir/ops/cpu/simd/tile_loops.h"

#include <algorithm>
#include <concepts>
#include <ranges>

#include "weir/ops/cpu/simd/copy_loops.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/tile_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

using namespace tiles;  // NOLINT(google-build-using-namespace)

// A longer dot product is added up in parts, as one running sum would drift.
constexpr int64_t kLongestDot = 8192;

HWY_INLINE void Copy(const float* from, int64_t count, float* to) {
  ForEachPiece<float>(count, [&](auto piece, size_t i) HWY_ATTR {
    hn::StoreU(hn::LoadU(piece, from + i), piece, to + i);
  });
}

void Pack(Strided<const float> from, int64_t rows, Panels to) {
  for (int64_t first = 0; first < to.columns; first += kPanelWidth) {
    const float* source = from.data + first * from.column_stride;
    float* panel = to.data + first / kPanelWidth * to.panel_stride;
    const int64_t width = std::min(kPanelWidth, to.columns - first);
    // Nothing keeps the products of the spare columns, but a denormal there could be slow.
    if (width < kPanelWidth) std::fill_n(panel, rows * kPanelWidth, 0.0F);
    if (from.column_stride != 1) {
      const Loop down{rows, {from.row_stride, kPanelWidth}};
      const Loop across{width, {from.column_stride, 1}};
      FindCopyLoop(kFloat32, down, across)(source, panel, down, across);
    } else if (width == kPanelWidth) {
      for (int64_t i = 0; i < rows; ++i) {
        Copy(source + i * from.row_stride, kPanelWidth, panel + i * kPanelWidth);
      }
    } else {
      for (int64_t i = 0; i < rows; ++i) {
        Copy(source + i * from.row_stride, width, panel + i * kPanelWidth);
      }
    }
  }
}

int64_t RowsOf(const Indexed& a) { return std::ssize(a.rows); }
int64_t RowsOf(const Runs& a) { return a.rows; }
int64_t DepthOf(const Indexed& a) { return std::ssize(a.columns); }
int64_t DepthOf(const Runs& a) { return a.count * a.elements.size(); }

// Adds up tile number `tile`, whose kRows rows start at `first`. The sums stay in registers only if
// every loop is unrolled.
template <int kRows, int kVectors, typename A>
HWY_INLINE void AddUpTile(const A& a, const Strip& strip, int64_t tile, int64_t first,
                          hn::Vec<D> (&sums)[kRows][kVectors]) {
  const float* rows[kRows];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::Zero(d);
  }

  constexpr int kPanels = (kVectors + 1) / 2;
  constexpr bool kGrouped = std::same_as<A, GroupedRuns>;
  const int64_t panel_stride = strip.b.panel_stride, row_stride = strip.b.row_stride;
  const float* b = strip.b.data;
  // Adds the products of one column of `a` and the next row of `b`. The shorter side of the tile
  // stays in registers, and the longer passes through one.
  const auto add_products = [&](int64_t column) HWY_ATTR {
    constexpr bool kWide = kVectors > kRows;
#pragma GCC unroll 24
    for (int n = 0; n < kRows * kVectors; ++n) {
      const int i = kWide ? n % kRows : n / kVectors, v = kWide ? n / kRows : n % kVectors;
      const auto factor = hn::LoadU(d, b + v / 2 * panel_stride + v % 2 * kLanes);
      sums[i][v] =
          hn::MulAdd(hn::Set(d, rows[i][column + (kGrouped ? v * kLanes : 0)]), factor, sums[i][v]);
    }
    b += row_stride;
  };

  // Weights come from memory, and only the first tile would wait for them, so each fetches its
  // share of the next strip. A low tile is the only one, and is bound by its loads.
  constexpr bool kFetches = kRows > kTileRows / 2;
  const uintptr_t step = 2 * strip.share, panel_bytes = panel_stride * sizeof(float);
  uintptr_t ahead = reinterpret_cast<uintptr_t>(strip.b.next) + tile * strip.share * DepthOf(a);
  // Takes neighbouring columns two at a time, from `k` on, and returns the first that it left.
  const auto add_pairs = [&](int64_t k, int64_t end) HWY_ATTR {
#pragma GCC unroll 2
    for (; k + 2 <= end; k += 2, ahead += step) {
#pragma GCC unroll 4
      for (int p = 0; p < kPanels; ++p) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the last panel.
        __builtin_prefetch(reinterpret_cast<void*>(ahead + p * panel_bytes), 0, 2);
      }
      add_products(k);
      add_products(k + 1);
    }
    return k;
  };

  if constexpr (std::same_as<A, Indexed>) {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) rows[i] = a.data + a.rows[first + i];
    if (strip.streams) {
      for (const int32_t column : a.columns) {
        FetchAhead<kPanels>(b, panel_stride);
        add_products(column);
      }
    } else {
      // Dense rows need no table, which saves a sixth of the instructions.
      const int64_t done = kFetches && a.dense ? add_pairs(0, DepthOf(a)) : 0;
#pragma GCC unroll 2
      for (const int32_t column : a.columns.subspan(done)) add_products(column);
    }
  } else {
    const auto [begin, end] = a.elements + (kGrouped ? strip.left : 0);
    for (int64_t run = 0; run < a.count; ++run) {
      const float* const* starts = a.starts + run * a.rows + first;
      bool blank = true;
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        rows[i] = starts[i];
        blank = blank && rows[i] == a.zeros;
      }
      if (blank) {
        b += (end - begin) * row_stride;
        ahead += (end - begin) * strip.share;
      } else if constexpr (kFetches) {
        if (add_pairs(begin, end) < end) add_products(end - 1);
      } else {
        for (int64_t k = begin; k < end; ++k) add_products(k);
      }
    }
  }
}

struct PlainTiles {
  static constexpr int kRows = kTileRows;

  static HWY_INLINE void AddUp(const auto& a, const Strip& strip, int64_t tile, int64_t first,
                               auto& sums) {
    AddUpTile(a, strip, tile, first, sums);
  }
};

template <typename A>
void Multiply(const A& a, Panels b, const TileEpilogue& epilogue, Strided<float> c) {
  MultiplyByTiles<PlainTiles>(a, RowsOf(a), b, epilogue, c);
}

void Dots(Strided<const float> a, Strided<const float> b, const ProductSizes& sizes,
          const TileEpilogue& epilogue, Strided<float> c) {
  const auto& [bias, term, low, high] = epilogue;
  for (int64_t j = 0; j < sizes.columns; ++j) {
    for (int64_t i = 0; i < sizes.rows; ++i) {
      const float* x = a.data + i * a.row_stride;
      const float* y = b.data + j * b.column_stride;
      double total = 0;
      for (int64_t first = 0; first < sizes.depth; first += kLongestDot) {
        total += SumOver<float>(
            std::min(kLongestDot, sizes.depth - first), [=](auto lanes, size_t k) HWY_ATTR {
              return hn::LoadU(lanes, x + first + k) * hn::LoadU(lanes, y + first + k);
            });
      }
      auto sum = static_cast<float>(total);
      if (bias != nullptr) sum += bias[j];
      if (term.data != nullptr) sum += term.data[i * term.row_stride + j];
      c.data[i * c.row_stride + j] = std::clamp(sum, low, high);
    }
  }
}

void Add(Strided<const float> from, int64_t rows, int64_t columns, Strided<float> to) {
  for (int64_t i = 0; i < rows; ++i) {
    const float* x = from.data + i * from.row_stride;
    float* y = to.data + i * to.row_stride;
    ForEachPiece<float>(columns, [&](auto piece, size_t j) HWY_ATTR {
      hn::StoreU(hn::Add(hn::LoadU(piece, y + j), hn::LoadU(piece, x + j)), piece, y + j);
    });
  }
}

void AddUp(Strided<const float> from, int64_t rows, int64_t columns, float* sums) {
  ForEachPiece<float>(columns, [&](auto piece, size_t j) HWY_ATTR {
    auto even = hn::Zero(piece), odd = even;
    const float* x = from.data + j;
    int64_t i = 0;
    for (; i + 2 <= rows; i += 2) {
      even += hn::LoadU(piece, x + i * from.row_stride);
      odd += hn::LoadU(piece, x + (i + 1) * from.row_stride);
    }
    if (i < rows) even += hn::LoadU(piece, x + i * from.row_stride);
    hn::StoreU(hn::LoadU(piece, sums + j) + (even + odd), piece, sums + j);
  });
}

void Scale(Strided<const float> from, int64_t rows, int64_t columns, const float* factors,
           const TileEpilogue& epilogue, Strided<float> to) {
  const auto [bias, term, low, high] = epilogue;
  // A few rows share the loads of a column's factor and bias.
  constexpr int64_t kBandRows = 8;
  for (int64_t first = 0; first < rows; first += kBandRows) {
    const int64_t end = std::min(first + kBandRows, rows);
    ForEachPiece<float>(columns, [=](auto piece, size_t j) HWY_ATTR {
      const auto factor = factors != nullptr ? hn::LoadU(piece, factors + j) : hn::Set(piece, 1);
      const auto shift = bias != nullptr ? hn::LoadU(piece, bias + j) : hn::Zero(piece);
      for (int64_t i = first; i < end; ++i) {
        const auto y =
            hn::MulAdd(hn::LoadU(piece, from.data + i * from.row_stride + j), factor, shift);
        hn::StoreU(ClampKeepingNan(y, hn::Set(piece, low), hn::Set(piece, high)), piece,
                   to.data + i * to.row_stride + j);
      }
    });
  }
}

TileLoops TileLoopsOf() {
  return {kPanelWidth, Pack, Multiply<Indexed>, Multiply<Runs>, Multiply<GroupedRuns>, Dots, Add,
          AddUp,       Scale};
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(TileLoopsOf);

std::vector<int32_t> OffsetsOf(std::initializer_list<Steps> loops) {
  std::vector<int32_t> offsets;
  int64_t size = 1;
  for (const Steps& loop : loops) size *= loop.count;
  if (size == 0) return offsets;
  offsets.resize(size);
  // From the innermost loop outwards, each step repeats all that is filled in so far.
  int64_t filled = 1;
  for (const auto [count, stride] : std::views::reverse(loops)) {
    for (int64_t j = 0; j < filled; ++j) {
      for (int64_t i = 1; i < count; ++i) {
        offsets[i * filled + j] = static_cast<int32_t>(offsets[j] + i * stride);
      }
    }
    filled *= count;
  }
  return offsets;
}

TileLoops FindTileLoops() { return HWY_DYNAMIC_DISPATCH(TileLoopsOf)(); }

}  // namespace weir::cpu
#endif
