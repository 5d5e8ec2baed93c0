// The microkernels of Weir's own matrix products and convolutions, for the best instruction set of
// this machine.

#ifndef WEIR_OPS_CPU_SIMD_TILE_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_TILE_LOOPS_H_

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>
#include <vector>

#include "weir/ops/cpu/simd/cut.h"

namespace weir::cpu {

// Element (i, j) is data[i * row_stride + j * column_stride].
template <typename T>
struct Strided {
  // The part from element (i, j) on. A matrix that is absent stays so.
  Strided From(int64_t i, int64_t j) const {
    return {data == nullptr ? nullptr : data + i * row_stride + j * column_stride, row_stride,
            column_stride};
  }

  T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

// Element (i, k) is data[rows[i] + columns[k]]. That describes a matrix, its transpose, and equally
// the windows of an image, so none of them has to be copied to be multiplied.
struct Indexed {
  const float* data;
  std::span<const int32_t> rows;
  std::span<const int32_t> columns;
  bool dense = false;  // Whether columns[k] is k, which is faster.
};

// A matrix whose rows are each made of `count` runs of neighbouring elements. Run r of row i is
// those `elements` of starts[r * rows + i].
struct Runs {
  const float* const* starts;
  int64_t rows;
  int64_t count;
  Stretch elements;
  const float* zeros;  // Where every run of padding starts. A tile skips what it has only those of.
};

// Runs for a convolution whose groups each fill one vector. The elements that go into a column of
// the product lie as much further on as the first column of its group does.
struct GroupedRuns : Runs {};

// The offsets that nested loops reach, in order. The outermost loop comes first.
struct Steps {
  int64_t count;
  int64_t stride;
};
std::vector<int32_t> OffsetsOf(std::initializer_list<Steps> loops);

// A matrix cut into panels of TileLoops::panel_width columns. Its rows can be read to the end of
// their last vector. Once it is packed, the rows of a panel follow one another.
struct Panels {
  float* data;
  int64_t columns;
  int64_t panel_stride;
  int64_t row_stride;
  const float* next = nullptr;  // The panels that will be read after these, if that is known.
};

// What is done to a product while it is in registers: clamp(product + bias + term, low, high).
// Null adds nothing, and NaN stays.
struct TileEpilogue {
  static constexpr float kUnbounded = std::numeric_limits<float>::infinity();

  const float* bias = nullptr;  // One for each column.
  Strided<const float> term;    // It may be the result. Its rows are dense.
  float low = -kUnbounded;
  float high = kUnbounded;
};

struct ProductSizes {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

// The multiply-adds of about 2 µs, which is what sharing work out among threads costs.
inline constexpr int64_t kGrainWork = 100'000;

// The most rows whose sums a microkernel keeps in registers.
inline constexpr int kTileRows = 6;

struct TileLoops {
  int64_t panel_width;

  // Copies `rows` rows into `to`, which is from PanelsAt.
  void (*pack)(Strided<const float> from, int64_t rows, Panels to);

  // c = epilogue(a * b), where the rows of `c` are dense. It passes over `a` once for each panel.
  // Each sum is taken in the order of a.columns, whatever the other sizes are.
  void (*multiply)(const Indexed& a, Panels b, const TileEpilogue& epilogue, Strided<float> c);
  void (*multiply_runs)(const Runs& a, Panels b, const TileEpilogue& epilogue, Strided<float> c);
  void (*multiply_groups)(const GroupedRuns& a, Panels b, const TileEpilogue& epilogue,
                          Strided<float> c);

  // The same for a product too thin for tiles, as dot products of the dense rows of `a` and the
  // dense columns of `b`.
  void (*dots)(Strided<const float> a, Strided<const float> b, const ProductSizes& sizes,
               const TileEpilogue& epilogue, Strided<float> c);

  // These three take matrices whose rows are dense.

  // to += from.
  void (*add)(Strided<const float> from, int64_t rows, int64_t columns, Strided<float> to);

  // sums += each row of `from`.
  void (*add_up)(Strided<const float> from, int64_t rows, int64_t columns, float* sums);

  // to = epilogue(from * factors), with a factor for each column unless they are null, and no term.
  void (*scale)(Strided<const float> from, int64_t rows, int64_t columns, const float* factors,
                const TileEpilogue& epilogue, Strided<float> to);

  // The floats that a matrix takes once it is packed, and such a matrix at `data`.
  int64_t PackedSize(int64_t rows, int64_t columns) const {
    return rows * ((columns + panel_width - 1) / panel_width * panel_width);
  }
  Panels PanelsAt(float* data, int64_t rows, int64_t columns) const {
    return {data, columns, rows * panel_width, panel_width};
  }
};

TileLoops FindTileLoops();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_TILE_LOOPS_H_
