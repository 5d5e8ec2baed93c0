#include "weir/ops/cpu/simd/tile_loops.h"

#include <algorithm>
#include <concepts>
#include <ranges>

#include "weir/ops/cpu/simd/copy_loops.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/tile_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
constexpr D d;
constexpr int64_t kLanes = hn::MaxLanes(d);

// The sums of a tile take three quarters of the registers, which leaves room for its factors. A
// tile of 6 rows is so one panel wide, or two with AVX-512, and a lower one is wider.
constexpr int kSums = HWY_TARGET <= HWY_AVX3 ? 24 : 12;
constexpr int64_t kPanelWidth = 2 * kLanes;

// The last tile of a row may end within a vector. It has up to this many.
constexpr int kRaggedVectors = std::min(kSums / kTileRows, 3);
constexpr int64_t kRaggedWidth = kRaggedVectors * kLanes;

// Weights of this depth are seldom in L2. Where they are, fetching ahead only adds loads.
constexpr int64_t kDeepPanel = 1024;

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

// The product with as many panels as a tile spans. `b.columns` of their columns count.
struct Strip {
  Panels b;
  TileEpilogue epilogue;
  Strided<float> c;
  bool clamps;
  int64_t tiles;
  bool streams;     // Whether a single tile goes through panels too deep to have stayed in cache.
  uintptr_t share;  // The bytes of a row of a panel of `b.next` that each tile fetches ahead.
  int64_t left;     // Its first column in the product.
};

int64_t RowsOf(const Indexed& a) { return std::ssize(a.rows); }
int64_t RowsOf(const Runs& a) { return a.rows; }
int64_t DepthOf(const Indexed& a) { return std::ssize(a.columns); }
int64_t DepthOf(const Runs& a) { return a.count * a.elements.size(); }

// Applies the epilogue to the sums of the result from row `first` and column `left` on, and stores
// them. Each test is made once, so that an absent part costs nothing.
template <typename Piece, int kRows, int kVectors>
HWY_INLINE void Finish(Piece piece, hn::Vec<Piece> (&sums)[kRows][kVectors], const Strip& strip,
                       int64_t first, int64_t left) {
  using V = hn::Vec<Piece>;
  const auto each = [&](const auto& apply) HWY_ATTR {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) apply(sums[i][v], first + i, left + v * kLanes);
    }
  };
  const TileEpilogue& epilogue = strip.epilogue;
  if (const float* bias = epilogue.bias) {
    each([&](V& sum, int64_t, int64_t j) HWY_ATTR { sum += hn::LoadU(piece, bias + j); });
  }
  if (const Strided<const float> term = epilogue.term; term.data != nullptr) {
    each([&](V& sum, int64_t i, int64_t j)
             HWY_ATTR { sum += hn::LoadU(piece, term.data + i * term.row_stride + j); });
  }
  if (strip.clamps) {
    const V low = hn::Set(piece, epilogue.low), high = hn::Set(piece, epilogue.high);
    each([&](V& sum, int64_t, int64_t) HWY_ATTR { sum = ClampKeepingNan(sum, low, high); });
  }
  each([&, c = strip.c](V& sum, int64_t i, int64_t j)
           HWY_ATTR { hn::StoreU(sum, piece, c.data + i * c.row_stride + j); });
}

// Masked stores are slow on AMD's processors, so rows that end within a vector go by the stack.
template <int kRows>
HWY_NOINLINE HWY_FLATTEN void FinishRagged(const Strip& strip, const float* rows, int64_t first) {
  ForEachPiece<float>(strip.b.columns, [&](auto piece, size_t j) HWY_ATTR {
    hn::Vec<decltype(piece)> sums[kRows][1];
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) sums[i][0] = hn::LoadU(piece, rows + i * kRaggedWidth + j);
    Finish(piece, sums, strip, first, j);
  });
}

// The processor's own prefetcher stops at the end of each page, and takes a while to start again.
template <int kPanels>
HWY_INLINE void FetchAhead(const float* row, int64_t panel_stride) {
  constexpr uintptr_t kDistance = 1024;
#pragma GCC unroll 4
  for (int p = 0; p < kPanels; ++p) {
    const uintptr_t ahead = reinterpret_cast<uintptr_t>(row + p * panel_stride) + kDistance;
#pragma GCC unroll 2
    for (size_t byte = 0; byte < kPanelWidth * sizeof(float); byte += kCacheLine) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the last panel.
      __builtin_prefetch(reinterpret_cast<void*>(ahead + byte));
    }
  }
}

// Does tile number `tile`, whose kRows rows start at `first`. The sums stay in registers only if
// every loop is unrolled.
template <int kRows, int kVectors, typename A>
HWY_INLINE void MultiplyTile(const A& a, const Strip& strip, int64_t tile, int64_t first) {
  const float* rows[kRows];
  hn::Vec<D> sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::Zero(d);
  }

  // The tile's stores would otherwise wait for their lines, and hold up the next tile.
  if constexpr (kRows > kTileRows / 2) {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int64_t j = 0; j < kVectors * kLanes; j += kCacheLine / sizeof(float)) {
        __builtin_prefetch(strip.c.data + (first + i) * strip.c.row_stride + j);
      }
    }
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

  if constexpr (kVectors <= kRaggedVectors) {
    if (strip.b.columns != kVectors * kLanes) {
      HWY_ALIGN float ragged[kRows * kRaggedWidth];
#pragma GCC unroll 18
      for (int n = 0; n < kRows * kVectors; ++n) {
        const int i = n / kVectors, v = n % kVectors;
        hn::Store(sums[i][v], d, ragged + i * kRaggedWidth + v * kLanes);
      }
      return FinishRagged<kRows>(strip, ragged, first);
    }
  }
  Finish(d, sums, strip, first, 0);
}

// Does the tiles from `tile` on, whose rows start at `first`. They have at most kRows rows and are
// as even as they can be, since a tile with few rows waits for its own sums.
template <typename A, int kVectors, int kRows = std::min(kTileRows, kSums / kVectors)>
HWY_NOINLINE HWY_FLATTEN void MultiplyTiles(const A& a, const Strip& strip, int64_t tile,
                                            int64_t first) {
  const int64_t rows = RowsOf(a);
  for (; rows - first > (kRows - 1) * (strip.tiles - tile); ++tile, first += kRows) {
    MultiplyTile<kRows, kVectors>(a, strip, tile, first);
  }
  if constexpr (kRows > 1) {
    if (first < rows) MultiplyTiles<A, kVectors, kRows - 1>(a, strip, tile, first);
  }
}

template <typename A>
void Multiply(const A& a, Panels b, const TileEpilogue& epilogue, Strided<float> c) {
  const int64_t rows = RowsOf(a);
  const int64_t most_vectors = kSums / std::clamp<int64_t>(rows, 1, kTileRows);
  const int64_t tiles = std::max<int64_t>((rows + kTileRows - 1) / kTileRows, 1);
  const uintptr_t share = (kPanelWidth * sizeof(float) + tiles - 1) / tiles;
  const bool clamps =
      epilogue.low != -TileEpilogue::kUnbounded || epilogue.high != TileEpilogue::kUnbounded;
  const bool streams =
      tiles == 1 && b.row_stride == kPanelWidth && b.panel_stride >= kDeepPanel * kPanelWidth;
  Strip strip{b, epilogue, c, clamps, tiles, streams};
  for (int64_t first = 0; first < b.columns; first += strip.b.columns) {
    strip.b.data = b.data + first / kPanelWidth * b.panel_stride;
    strip.c.data = c.data + first;
    strip.left = first;
    if (epilogue.bias != nullptr) strip.epilogue.bias = epilogue.bias + first;
    if (epilogue.term.data != nullptr) strip.epilogue.term.data = epilogue.term.data + first;

    const int64_t width = std::min(b.columns - first, most_vectors * kLanes);
    const auto multiply = [&](int64_t vectors, auto* multiply_tiles) {
      strip.b.columns = std::min(width, vectors * kLanes);
      const int64_t end = first + strip.b.columns;
      const float* next = end < b.columns ? b.data + end / kPanelWidth * b.panel_stride : b.next;
      strip.b.next = next != nullptr ? next : strip.b.data;
      strip.share = next != nullptr ? share : 0;
      multiply_tiles(a, strip, 0, 0);
    };
    if (width >= 8 * kLanes) {
      multiply(8, MultiplyTiles<A, 8>);
    } else if (width >= 4 * kLanes) {
      multiply(4, MultiplyTiles<A, 4>);
      // NOLINTNEXTLINE(misc-redundant-expression): only with AVX-512 do the two widths differ.
    } else if (kPanelWidth < width && width <= kRaggedWidth) {
      multiply(kRaggedVectors, MultiplyTiles<A, kRaggedVectors>);
    } else if (width > kLanes) {
      multiply(2, MultiplyTiles<A, 2>);
    } else {
      multiply(1, MultiplyTiles<A, 1>);
    }
  }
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
