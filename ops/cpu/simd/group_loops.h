// The microkernel of convolution in groups of at least a vector of channels, for the best
// instruction set of this machine.
//
// A tile of one group is so narrow that a plain product would load an input for each multiply-add.
// Here a tile is made of runs of neighbouring results, whose windows share their inputs.
//
// With `shortcut`, rows go in pairs by Winograd's F(2, 3). From four lines d of the image and three
// g of the filter come four sums, for what would be six:
//
//   a = (d1 + d2) * (g0 + g1 + g2) / 2      upper row = a + b + (d0 - d2) * g0
//   b = (d2 - d1) * (g0 - g1 + g2) / 2      lower row = a - b + (d3 - d1) * g2
//
// The slab and the weights then have those four factors in the place of lines.

#ifndef WEIR_OPS_CPU_SIMD_GROUP_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_GROUP_LOOPS_H_

#include <cstdint>

#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {

// The cells under some rows of one group's results, with their padding, as
// [vector of channels][line][cell][lane]. The last vector may overlap the one before.
struct Slab {
  float* data;
  int64_t channels;
  int64_t lines;
  int64_t cells;  // In a line.
};

// Cache lines that will be read next.
struct Upcoming {
  Strided<const float> rows;
  int64_t count = 0;
};

// One vector of channels of the results over a slab.
struct GroupResults {
  const float* weights;  // As [line of the filter][input][tap][lane].
  int64_t rows;
  TileEpilogue epilogue;
  Strided<float> to;  // It has a row for each pixel.
  Upcoming pixels;
};

struct GroupLoops {
  static constexpr int kTaps = 3;  // Across.

  // The shortcut's four sums: a, b, and the last term of each row.
  enum Factor : uint8_t { kSum, kDifference, kUpper, kLower, kFactors };

  int64_t lanes;
  int64_t run;    // The results in one.
  int64_t cells;  // That a line of a slab needs.

  // `image` has a row for each pixel, and the slab starts at its line `top`.
  void (*fill)(Strided<const float> image, const WindowGeometry& geometry, int64_t top, Slab slab);

  // Returns false if the shortcut met a NaN or an infinity, and so may be wrong. It fetches ahead
  // as many weights as it reads, from where those end.
  bool (*convolve)(const Slab& slab, const WindowGeometry& geometry, const GroupResults& results);
};

// For a filter of kTaps across, with no dilation and a stride of 1 or 2. The shortcut needs one of
// 3x3 with unit strides.
GroupLoops FindGroupLoops(const Sweep& width, bool shortcut);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_GROUP_LOOPS_H_
