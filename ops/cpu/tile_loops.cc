#include "weir/ops/cpu/tile_loops.h"

#include <algorithm>

#include "weir/ops/cpu/copy_loops.h"
#include "weir/ops/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/tile_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
constexpr D d;
constexpr int64_t kLanes = hn::MaxLanes(d);

// 6 rows of 2 vectors fill 12 of 16 registers, which leaves room for a row of b and one of a.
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

// The product with one panel, of which `width` columns count.
struct PanelProduct {
  Indexed a;
  Strided<const float> b;
  int64_t width;
  Strided<const float> start;
  Strided<float> c;
};

// Does kRows rows from `first` on. The sums stay in registers only if every loop is unrolled.
template <int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const PanelProduct& product, int64_t first) {
  const auto& [a, panel, width, start, c] = product;
  const bool whole = width == kVectors * kLanes;
  const float* rows[kRows];
  hn::Vec<D> sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    rows[i] = a.data + a.rows[first + i];
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::Zero(d);
  }

  const float* b = panel.data;
#pragma GCC unroll 2
  for (const int32_t column : a.columns) {
    hn::Vec<D> factors[kVectors];
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) factors[v] = hn::LoadU(d, b + v * kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const auto element = hn::Set(d, rows[i][column]);
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(element, factors[v], sums[i][v]);
    }
    b += panel.row_stride;
  }

  // Masked stores are slow on AMD's processors, so rows that end within a vector go by the stack.
  HWY_ALIGN float ragged[kRows][kPanelWidth];
  const Strided<float> to = whole ? Strided<float>{c.data + first * c.row_stride, c.row_stride}
                                  : Strided<float>{ragged[0], kPanelWidth};
  const Strided<const float> from = start;
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) {
      auto sum = sums[i][v];
      if (whole && from.data != nullptr) {
        sum = hn::Add(sum, hn::LoadU(d, from.data + (first + i) * from.row_stride + v * kLanes));
      }
      hn::StoreU(sum, d, to.data + i * to.row_stride + v * kLanes);
    }
  }
  if (whole) return;
  ForEachPiece<float>(width, [&, out = c](auto piece, size_t j) HWY_ATTR {
    for (int i = 0; i < kRows; ++i) {
      auto sum = hn::LoadU(piece, ragged[i] + j);
      if (from.data != nullptr) {
        sum = hn::Add(sum, hn::LoadU(piece, from.data + (first + i) * from.row_stride + j));
      }
      hn::StoreU(sum, piece, out.data + (first + i) * out.row_stride + j);
    }
  });
}

// Does the rows from `first` on in `tiles` tiles, of at most kRows rows and as even as they can
// be, since a tile with few rows waits for its own sums.
template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const PanelProduct& product, int64_t first, int64_t tiles) {
  const int64_t rows = std::ssize(product.a.rows);
  for (; tiles > 0 && rows - first > (kRows - 1) * tiles; --tiles, first += kRows) {
    MultiplyTile<kRows, kVectors>(product, first);
  }
  if constexpr (kRows > 1) {
    if (tiles > 0) MultiplyTiles<kRows - 1, kVectors>(product, first, tiles);
  }
}

void Multiply(const Indexed& a, Panels b, Strided<const float> start, Strided<float> c) {
  const int64_t tiles = (std::ssize(a.rows) + kTileRows - 1) / kTileRows;
  for (int64_t first = 0; first < b.columns; first += kPanelWidth) {
    const PanelProduct product{a,
                               {b.data + first / kPanelWidth * b.panel_stride, b.row_stride},
                               std::min(kPanelWidth, b.columns - first),
                               {start.data ? start.data + first : nullptr, start.row_stride},
                               {c.data + first, c.row_stride}};
    (product.width > kLanes ? MultiplyTiles<kTileRows, 2> : MultiplyTiles<kTileRows, 1>)(product, 0,
                                                                                         tiles);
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

TileLoops TileLoopsOf() { return {kPanelWidth, Pack, Multiply, Add}; }

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(TileLoopsOf);

TileLoops FindTileLoops() { return HWY_DYNAMIC_DISPATCH(TileLoopsOf)(); }

}  // namespace weir::cpu
#endif
