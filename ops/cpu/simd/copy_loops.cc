#include "weir/ops/cpu/simd/copy_loops.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "hwy/cache_control.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/copy_loops.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The vector code moves 4-byte elements as floats, whose bits loads and shuffles leave alone.
using Word = Bytes<4>;

template <typename T>
void CopyElements(const void* from, void* to, const Loop& outer, const Loop& inner) {
  const auto [size, steps] = inner;
  for (int64_t row = 0; row < outer.size; ++row) {
    const T* x = static_cast<const T*>(from) + row * outer.strides[0];
    T* y = static_cast<T*>(to) + row * outer.strides[1];
    for (int64_t i = 0; i < size; ++i) y[i * steps[1]] = x[i * steps[0]];
  }
}

template <typename T>
void CopyRows(const void* from, void* to, const Loop& outer, const Loop& inner) {
  for (int64_t row = 0; row < outer.size; ++row) {
    std::copy_n(static_cast<const T*>(from) + row * outer.strides[0], inner.size,
                static_cast<T*>(to) + row * outer.strides[1]);
  }
}

template <typename T, int kSize>
void CopyShortRows(const void* from, void* to, const Loop& outer, const Loop& /*inner*/) {
  for (int64_t row = 0; row < outer.size; ++row) {
    std::memcpy(static_cast<void*>(static_cast<T*>(to) + row * outer.strides[1]),
                static_cast<const T*>(from) + row * outer.strides[0], kSize * sizeof(T));
  }
}

// Each row is copies of one element. Doubling what is filled gets memcpy's speed at any size.
template <typename T>
void FillRows(const void* from, void* to, const Loop& outer, const Loop& inner) {
  constexpr int64_t kSeed = 16;
  constexpr int64_t kLongest = 4096;  // So that the source stays in L1.
  for (int64_t row = 0; row < outer.size; ++row) {
    T* y = static_cast<T*>(to) + row * outer.strides[1];
    int64_t filled = std::min(kSeed, inner.size);
    std::fill_n(y, filled, static_cast<const T*>(from)[row * outer.strides[0]]);
    while (filled < inner.size) {
      filled = std::copy_n(y, std::min({filled, kLongest, inner.size - filled}), y + filled) - y;
    }
  }
}

// One loop that is dense on both sides.
template <typename T>
void CopyRun(const void* from, void* to, const Loop& outer, const Loop& /*inner*/) {
  CopyRows<T>(from, to, Loop(), outer);
}

template <typename T>
void FillRun(const void* from, void* to, const Loop& outer, const Loop& /*inner*/) {
  FillRows<T>(from, to, Loop(), outer);
}

// Loads each 128-bit block from four rows below the one before.
template <typename D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from + hn::Lanes(half) * stride, stride),
                       LoadBlocks(half, from, stride));
  }
}

// Transposes four columns of as many rows as a vector has lanes. No shuffle crosses a block.
template <typename D>
HWY_INLINE void TransposeTile(D d, const float* from, int64_t from_stride, float* to,
                              int64_t to_stride) {
  const auto v0 = LoadBlocks(d, from, from_stride);
  const auto v1 = LoadBlocks(d, from + from_stride, from_stride);
  const auto v2 = LoadBlocks(d, from + 2 * from_stride, from_stride);
  const auto v3 = LoadBlocks(d, from + 3 * from_stride, from_stride);
  const auto low02 = hn::InterleaveLower(d, v0, v2), high02 = hn::InterleaveUpper(d, v0, v2);
  const auto low13 = hn::InterleaveLower(d, v1, v3), high13 = hn::InterleaveUpper(d, v1, v3);
  hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to + 3 * to_stride);
}

// Transposes a matrix of `rows` x `columns` that is small enough for L1.
template <typename T>
void TransposeBlock(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t rows,
                    int64_t columns) {
  const auto one_by_one = [=](int64_t first_row, int64_t first_column, int64_t end_column) {
    for (int64_t column = first_column; column < end_column && first_row < rows; ++column) {
      for (int64_t row = first_row; row < rows; ++row) {
        to[column * to_stride + row] = from[row * from_stride + column];
      }
    }
  };
  int64_t tiled_columns = 0;
  if constexpr (std::is_same_v<T, Word>) {
    const hn::CappedTag<float, 8> d;
    const int64_t height = hn::Lanes(d), tiled_rows = rows / height * height;
    tiled_columns = columns / 4 * 4;
    for (int64_t column = 0; column < tiled_columns; column += 4) {
      for (int64_t row = 0; row < tiled_rows; row += height) {
        TransposeTile(d, reinterpret_cast<const float*>(from + row * from_stride + column),
                      from_stride, reinterpret_cast<float*>(to + column * to_stride + row),
                      to_stride);
      }
    }
    one_by_one(tiled_rows, 0, tiled_columns);
  }
  one_by_one(0, tiled_columns, columns);
}

// A block that is transposed straight into place. It suits arrays that are in the cache.
struct Direct {
  static constexpr int64_t kRows = 32;
  static constexpr int64_t kColumns = 32;

  template <typename T>
  static void Run(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t rows,
                  int64_t columns) {
    TransposeBlock(from, from_stride, to, to_stride, rows, columns);
  }
};

// A block that goes through a buffer, so that memory is both read and written in runs of several
// cache lines.
struct Staged {
  static constexpr int64_t kRows = 128;
  static constexpr int64_t kColumns = 64;
  static constexpr int64_t kWorthwhile = 1 << 18;  // Elements in all: more than L2 holds.

  static void Run(const Word* from, int64_t from_stride, Word* to, int64_t to_stride, int64_t rows,
                  int64_t columns) {
    constexpr int64_t kStrip = 8, kLine = 16;
    constexpr int64_t kStride = kRows + kLine;  // No power of two, to use every set of L1.
    alignas(64) std::array<Word, kColumns * kStride> buffer;
    for (int64_t row = 0; row < rows; row += kStrip) {
      // Runs this short end before the prefetcher has caught on.
      for (int64_t ahead = row + 2 * kStrip; ahead < std::min(rows, row + 3 * kStrip); ++ahead) {
        for (int64_t column = 0; column < columns; column += kLine)
          hwy::Prefetch(from + ahead * from_stride + column);
      }
      TransposeBlock(from + row * from_stride, from_stride, &buffer[row], kStride,
                     std::min(kStrip, rows - row), columns);
    }
    CopyRows<Word>(buffer.data(), to, {columns, {kStride, to_stride}}, {rows});
  }
};

// One loop is dense in `from`, and the other in `to`.
template <typename T, typename Block>
void Transpose(const void* from, void* to, const Loop& outer, const Loop& inner) {
  const bool rows_outside = outer.strides[0] != 1;
  const Loop &rows = rows_outside ? outer : inner, &columns = rows_outside ? inner : outer;
  const int64_t from_stride = rows.strides[0], to_stride = columns.strides[1];
  for (int64_t i = 0; i < outer.size; i += rows_outside ? Block::kRows : Block::kColumns) {
    for (int64_t j = 0; j < inner.size; j += rows_outside ? Block::kColumns : Block::kRows) {
      const int64_t row = rows_outside ? i : j, column = rows_outside ? j : i;
      Block::Run(static_cast<const T*>(from) + row * from_stride + column, from_stride,
                 static_cast<T*>(to) + column * to_stride + row, to_stride,
                 std::min(Block::kRows, rows.size - row),
                 std::min(Block::kColumns, columns.size - column));
    }
  }
}

// Between three planes and pixels of three channels, which are too narrow for a tile.
template <bool kToPlanes>
void TransposePixels(const void* from, void* to, const Loop& pixels, const Loop& channels) {
  const hn::ScalableTag<float> d;
  const int64_t lanes = hn::Lanes(d), plane = channels.strides[kToPlanes ? 1 : 0];
  const float* x = static_cast<const float*>(from);
  float* y = static_cast<float*>(to);
  Loop rest = pixels;
  for (; rest.size >= lanes; rest.size -= lanes) {
    if constexpr (kToPlanes) {
      hn::Vec<decltype(d)> red, green, blue;
      hn::LoadInterleaved3(d, x, red, green, blue);
      hn::StoreU(red, d, y);
      hn::StoreU(green, d, y + plane);
      hn::StoreU(blue, d, y + 2 * plane);
    } else {
      hn::StoreInterleaved3(hn::LoadU(d, x), hn::LoadU(d, x + plane), hn::LoadU(d, x + 2 * plane),
                            d, y);
    }
    x += lanes * pixels.strides[0];
    y += lanes * pixels.strides[1];
  }
  CopyElements<Word>(x, y, rest, channels);
}

template <typename T>
CopyLoop Choose(const Loop& outer, const Loop& inner) {
  constexpr Offsets kDense = {1, 1}, kFill = {0, 1};
  constexpr int64_t kShortRow = 8;  // Up to here a call of memcpy costs more than it saves.
  if (inner.size == 1 && outer.strides == kDense) return &CopyRun<T>;
  if (inner.size == 1 && outer.strides == kFill) return &FillRun<T>;
  if (inner.size > kShortRow && inner.strides == kDense) return &CopyRows<T>;
  if constexpr (std::is_same_v<T, Word>) {
    if (inner.size == 4 && inner.strides == kDense) return &CopyShortRows<T, 4>;
    if (inner.size == 8 && inner.strides == kDense) return &CopyShortRows<T, 8>;
  }
  if (inner.size > kShortRow && inner.strides == kFill) return &FillRows<T>;
  if (std::is_same_v<T, Word> && inner.size == 3) {
    if (outer.strides == Offsets{3, 1} && inner.strides[0] == 1) return &TransposePixels<true>;
    if (outer.strides == Offsets{1, 3} && inner.strides[1] == 1) return &TransposePixels<false>;
  }
  const bool reads_along_outer = outer.strides[0] == 1 && inner.strides[1] == 1;
  const bool writes_along_outer =
      outer.strides[0] != 1 && outer.strides[1] == 1 && inner.strides[0] == 1;
  if (!reads_along_outer && !writes_along_outer) return &CopyElements<T>;
  const bool large = outer.size * inner.size >= Staged::kWorthwhile && inner.size >= Direct::kRows;
  return std::is_same_v<T, Word> && large ? &Transpose<Word, Staged> : &Transpose<T, Direct>;
}

CopyLoop CopyLoopOf(DType dtype, const Loop& outer, const Loop& inner) {
  if constexpr (HWY_TARGET == HWY_STATIC_TARGET) {
    return VisitStorage(dtype,
                        [&]<typename T>(std::type_identity<T>) { return Choose<T>(outer, inner); });
  } else {
    return Choose<Word>(outer, inner);
  }
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(CopyLoopOf);

CopyLoop FindCopyLoop(DType dtype, const Loop& outer, const Loop& inner) {
  // The wide dtypes all have four bytes.
  return WEIR_DISPATCH(CopyLoopOf, dtype)(dtype, outer, inner);
}

}  // namespace weir::cpu
#endif
