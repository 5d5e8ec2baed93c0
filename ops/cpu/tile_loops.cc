#include "weir/ops/cpu/tile_loops.h"

#include <algorithm>
#include <ranges>

#include "weir/ops/cpu/copy_loops.h"
#include "weir/ops/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/tile_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
constexpr D d;
constexpr int64_t kLanes = hn::MaxLanes(d);

// The sums of a tile take three quarters of the registers, which leaves room for its factors. A
// tile of 6 rows is so one panel wide, or two with AVX-512, and a lower one is wider.
constexpr int kSums = HWY_TARGET <= HWY_AVX3 ? 24 : 12;
constexpr int kTileRows = 6;
constexpr int64_t kPanelWidth = 2 * kLanes;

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
  Indexed a;
  Panels b;
  TileEpilogue epilogue;
  Strided<float> c;
  int64_t tiles;
  uintptr_t share;  // The bytes of a row of a panel that each tile fetches ahead.
};

template <typename Piece, typename V>
HWY_INLINE V Clamp(Piece piece, V x, const TileEpilogue& epilogue) {
  const V low = hn::Set(piece, epilogue.low), high = hn::Set(piece, epilogue.high);
  return hn::IfThenElse(x < low, low, hn::IfThenElse(x > high, high, x));
}

// Masked stores are slow on AMD's processors, so rows that end within a vector go by the stack.
HWY_NOINLINE void FinishRagged(const Strip& strip, const float* sums, int64_t first, int rows) {
  const TileEpilogue epilogue = strip.epilogue;
  const Strided<const float> term = epilogue.term;
  const Strided<float> c = strip.c;
  ForEachPiece<float>(strip.b.columns, [&](auto piece, size_t j) HWY_ATTR {
    for (int64_t i = first; i < first + rows; ++i) {
      auto sum = hn::LoadU(piece, sums + (i - first) * kPanelWidth + j);
      if (epilogue.bias != nullptr) sum += hn::LoadU(piece, epilogue.bias + j);
      if (term.data != nullptr) sum += hn::LoadU(piece, term.data + i * term.row_stride + j);
      hn::StoreU(Clamp(piece, sum, epilogue), piece, c.data + i * c.row_stride + j);
    }
  });
}

// Finishes a whole tile. Each test is made once, so that an absent part costs nothing.
template <int kRows, int kVectors>
HWY_INLINE void FinishWhole(const Strip& strip, hn::Vec<D> (&sums)[kRows][kVectors],
                            int64_t first) {
  const auto each = [&](const auto& apply) HWY_ATTR {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) apply(sums[i][v], first + i, v * kLanes);
    }
  };
  const TileEpilogue epilogue = strip.epilogue;
  const Strided<float> c = strip.c;
  if (epilogue.bias != nullptr) {
    each([&](hn::Vec<D>& sum, int64_t, int64_t j)
             HWY_ATTR { sum += hn::LoadU(d, epilogue.bias + j); });
  }
  if (const Strided<const float> term = epilogue.term; term.data != nullptr) {
    each([&](hn::Vec<D>& sum, int64_t i, int64_t j)
             HWY_ATTR { sum += hn::LoadU(d, term.data + i * term.row_stride + j); });
  }
  if (epilogue.low != -TileEpilogue::kUnbounded || epilogue.high != TileEpilogue::kUnbounded) {
    each([&](hn::Vec<D>& sum, int64_t, int64_t) HWY_ATTR { sum = Clamp(d, sum, epilogue); });
  }
  each([&](hn::Vec<D>& sum, int64_t i, int64_t j)
           HWY_ATTR { hn::StoreU(sum, d, c.data + i * c.row_stride + j); });
}

// Does tile number `tile`, whose kRows rows start at `first`. The sums stay in registers only if
// every loop is unrolled.
template <int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const Strip& strip, int64_t tile, int64_t first) {
  const Indexed& a = strip.a;
  const float* rows[kRows];
  hn::Vec<D> sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    rows[i] = a.data + a.rows[first + i];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::Zero(d);
  }

  // Weights come from memory, and only the first tile would wait for them. So each tile fetches its
  // share of the next strip. A low tile is the only one, and leaves that to the processor.
  constexpr int kPanels = (kVectors + 1) / 2;
  constexpr bool kFetches = kRows > kTileRows / 2;
  const int64_t panel_stride = strip.b.panel_stride, row_stride = strip.b.row_stride;
  const float* b = strip.b.data;
  const uintptr_t step = strip.share;
  uintptr_t ahead = reinterpret_cast<uintptr_t>(b) + kPanels * panel_stride * sizeof(float) +
                    tile * step * a.columns.size();

#pragma GCC unroll 2
  for (const int32_t column : a.columns) {
    const auto element = [&](int i) HWY_ATTR { return hn::Set(d, rows[i][column]); };
    const auto factor = [&](int v) HWY_ATTR {
      return hn::LoadU(d, b + v / 2 * panel_stride + v % 2 * kLanes);
    };
    // The shorter side of the tile stays in registers, and the longer passes through one.
    constexpr bool kWide = kVectors > kRows;
#pragma GCC unroll 24
    for (int n = 0; n < kRows * kVectors; ++n) {
      const int i = kWide ? n % kRows : n / kVectors, v = kWide ? n / kRows : n % kVectors;
      sums[i][v] = hn::MulAdd(element(i), factor(v), sums[i][v]);
    }
#pragma GCC unroll 4
    for (int p = 0; kFetches && p < kPanels; ++p) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the last panel.
      __builtin_prefetch(reinterpret_cast<void*>(ahead + p * panel_stride * sizeof(float)), 0, 2);
    }
    ahead += step;
    b += row_stride;
  }

  if constexpr (kPanels == 1) {
    if (strip.b.columns != kVectors * kLanes) {
      HWY_ALIGN float ragged[kRows * kPanelWidth];
#pragma GCC unroll 12
      for (int n = 0; n < kRows * kVectors; ++n) {
        const int i = n / kVectors, v = n % kVectors;
        hn::Store(sums[i][v], d, ragged + i * kPanelWidth + v * kLanes);
      }
      return FinishRagged(strip, ragged, first, kRows);
    }
  }
  FinishWhole<kRows, kVectors>(strip, sums, first);
}

// Does the tiles from `tile` on, whose rows start at `first`. They have at most kRows rows and are
// as even as they can be, since a tile with few rows waits for its own sums.
template <int kVectors, int kRows = std::min(kTileRows, kSums / kVectors)>
HWY_NOINLINE HWY_FLATTEN void MultiplyTiles(const Strip& strip, int64_t tile, int64_t first) {
  const int64_t rows = std::ssize(strip.a.rows);
  for (; rows - first > (kRows - 1) * (strip.tiles - tile); ++tile, first += kRows) {
    MultiplyTile<kRows, kVectors>(strip, tile, first);
  }
  if constexpr (kRows > 1) {
    if (first < rows) MultiplyTiles<kVectors, kRows - 1>(strip, tile, first);
  }
}

void Multiply(const Indexed& a, Panels b, const TileEpilogue& epilogue, Strided<float> c) {
  const int64_t rows = std::ssize(a.rows);
  const int64_t most_vectors = kSums / std::clamp<int64_t>(rows, 1, kTileRows);
  const int64_t tiles = std::max<int64_t>((rows + kTileRows - 1) / kTileRows, 1);
  Strip strip{a, b, epilogue, c, tiles, (kPanelWidth * sizeof(float) + tiles - 1) / tiles};
  for (int64_t first = 0; first < b.columns; first += strip.b.columns) {
    strip.b.data = b.data + first / kPanelWidth * b.panel_stride;
    strip.c.data = c.data + first;
    if (epilogue.bias != nullptr) strip.epilogue.bias = epilogue.bias + first;
    if (epilogue.term.data != nullptr) strip.epilogue.term.data = epilogue.term.data + first;

    const int64_t width = std::min(b.columns - first, most_vectors * kLanes);
    const auto multiply = [&](int64_t vectors, auto* multiply_tiles) {
      strip.b.columns = std::min(width, vectors * kLanes);
      multiply_tiles(strip, 0, 0);
    };
    if (width >= 8 * kLanes) {
      multiply(8, MultiplyTiles<8>);
    } else if (width >= 4 * kLanes) {
      multiply(4, MultiplyTiles<4>);
    } else if (width > kLanes) {
      multiply(2, MultiplyTiles<2>);
    } else {
      multiply(1, MultiplyTiles<1>);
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
      float sum = SumOver<float>(sizes.depth, [=](auto lanes, size_t k) HWY_ATTR {
        return hn::LoadU(lanes, x + k) * hn::LoadU(lanes, y + k);
      });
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

TileLoops TileLoopsOf() { return {kPanelWidth, Pack, Multiply, Dots, Add}; }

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
