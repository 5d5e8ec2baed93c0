// The microkernels of Weir's own convolutions, for the best instruction set of
// this machine.

#ifndef WEIR_OPS_CPU_TILE_LOOPS_H_
#define WEIR_OPS_CPU_TILE_LOOPS_H_

#include <cstdint>
#include <span>

namespace weir::cpu {

// Element (i, j) is data[i * row_stride + j * column_stride].
template <typename T>
struct Strided {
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
};

// A matrix cut into panels of TileLoops::panel_width columns. Its rows can be read to the end of
// their last vector. Once it is packed, the rows of a panel follow one another.
struct Panels {
  float* data;
  int64_t columns;
  int64_t panel_stride;
  int64_t row_stride;
};

struct TileLoops {
  int64_t panel_width;

  // Copies `rows` rows into `to`, which is from PanelsAt.
  void (*pack)(Strided<const float> from, int64_t rows, Panels to);

  // c = start + a * b, where a null `start` is zero. It may be `c`, or with a row stride of zero
  // a bias. The rows of both are dense.
  void (*multiply)(const Indexed& a, Panels b, Strided<const float> start, Strided<float> c);

  // to += from, for matrices whose rows are dense.
  void (*add)(Strided<const float> from, int64_t rows, int64_t columns, Strided<float> to);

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

#endif  // WEIR_OPS_CPU_TILE_LOOPS_H_
