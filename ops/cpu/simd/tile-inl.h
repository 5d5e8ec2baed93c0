// How a microkernel covers a product with tiles, and finishes each. Highway includes this once for
// each target.

#if defined(WEIR_OPS_CPU_SIMD_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEIR_OPS_CPU_SIMD_TILE_INL_H_
#undef WEIR_OPS_CPU_SIMD_TILE_INL_H_
#else
#define WEIR_OPS_CPU_SIMD_TILE_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "weir/ops/cpu/simd/sum-inl.h"
#include "weir/ops/cpu/simd/tile_loops.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE::tiles {

using D = hn::ScalableTag<float>;
inline constexpr D d;
inline constexpr int64_t kLanes = hn::MaxLanes(d);

// The sums of a tile take three quarters of the registers, which leaves room for its factors. A
// tile of 6 rows is so one panel wide, or two with AVX-512, and a lower one is wider.
inline constexpr int kSums = HWY_TARGET <= HWY_AVX3 ? 24 : 12;
inline constexpr int64_t kPanelWidth = 2 * kLanes;

// The last tile of a row may end within a vector. It has up to this many.
inline constexpr int kRaggedVectors = std::min(kSums / kTileRows, 3);
inline constexpr int64_t kRaggedWidth = kRaggedVectors * kLanes;

// Weights of this depth are seldom in L2. Where they are, fetching ahead only adds loads.
inline constexpr int64_t kDeepPanel = 1024;

// The product with as many panels as a tile spans. `b.columns` of their columns count.
struct Strip {
  Panels b;
  TileEpilogue epilogue;
  Strided<float> c;
  bool clamps;
  int64_t rows;
  int64_t tiles;
  bool streams;     // Whether a single tile goes through panels too deep to have stayed in cache.
  uintptr_t share;  // The bytes of a row of a panel of `b.next` that each tile fetches ahead.
  int64_t left;     // Its first column in the product.
};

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

template <typename Tiles, int kRows, int kVectors, typename A>
HWY_INLINE void MultiplyTile(const A& a, const Strip& strip, int64_t tile, int64_t first) {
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
  hn::Vec<D> sums[kRows][kVectors];
  Tiles::AddUp(a, strip, tile, first, sums);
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
template <typename Tiles, typename A, int kVectors,
          int kRows = std::min(Tiles::kRows, kSums / kVectors)>
HWY_NOINLINE HWY_FLATTEN void MultiplyTiles(const A& a, const Strip& strip, int64_t tile,
                                            int64_t first) {
  const int64_t rows = strip.rows;
  for (; rows - first > (kRows - 1) * (strip.tiles - tile); ++tile, first += kRows) {
    MultiplyTile<Tiles, kRows, kVectors>(a, strip, tile, first);
  }
  if constexpr (kRows > 1) {
    if (first < rows) MultiplyTiles<Tiles, A, kVectors, kRows - 1>(a, strip, tile, first);
  }
}

// c = epilogue(a * b). Tiles::AddUp(a, strip, tile, first, sums) makes the sums of a tile whose
// rows start at `first`, and it has up to Tiles::kRows of them.
template <typename Tiles, typename A>
void MultiplyByTiles(const A& a, int64_t rows, Panels b, const TileEpilogue& epilogue,
                     Strided<float> c) {
  const int64_t most_vectors = kSums / std::clamp<int64_t>(rows, 1, kTileRows);
  const int64_t tiles = std::max<int64_t>(Ceiling(rows, Tiles::kRows), 1);
  const uintptr_t share = (kPanelWidth * sizeof(float) + tiles - 1) / tiles;
  const bool clamps =
      epilogue.low != -TileEpilogue::kUnbounded || epilogue.high != TileEpilogue::kUnbounded;
  const bool streams =
      tiles == 1 && b.row_stride == kPanelWidth && b.panel_stride >= kDeepPanel * kPanelWidth;
  Strip strip{b, epilogue, c, clamps, rows, tiles, streams};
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
      multiply(8, MultiplyTiles<Tiles, A, 8>);
    } else if (width >= 4 * kLanes) {
      multiply(4, MultiplyTiles<Tiles, A, 4>);
      // NOLINTNEXTLINE(misc-redundant-expression): only with AVX-512 do the two widths differ.
    } else if (kPanelWidth < width && width <= kRaggedWidth) {
      multiply(kRaggedVectors, MultiplyTiles<Tiles, A, kRaggedVectors>);
    } else if (width > kLanes) {
      multiply(2, MultiplyTiles<Tiles, A, 2>);
    } else {
      multiply(1, MultiplyTiles<Tiles, A, 1>);
    }
  }
}

}  // namespace weir::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif  // WEIR_OPS_CPU_SIMD_TILE_INL_H_
