// The microkernel of depthwise convolution, and of convolution in small groups, for the best
// instruction set of this machine.

#ifndef WEIR_OPS_CPU_SIMD_DEPTHWISE_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_DEPTHWISE_LOOPS_H_

#include <cstdint>
#include <span>

#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {

// One row of results, for some of the channels. A stride is from one pixel, or tap, to the next.
struct DepthwiseRow {
  std::span<const float* const> rows;  // Those of the image under the filter, without padding.
  int64_t row_stride;
  // From the first that is on rows[0]. Each has a row for each input channel of a group.
  Strided<const float> taps;
  Stretch channels;       // Every address here is that of the first of these.
  int64_t group;          // The channels that go into a result, and that come out.
  TileEpilogue epilogue;  // It has no term.
  Strided<float> results;
};

using DepthwiseLoop = void (*)(const DepthwiseRow& row, const Sweep& width);

// Null unless the filter is 3, 5 or 7 wide, with a stride of 1 or 2 and no dilation, and `channels`
// fill a vector. The loop then takes any number that do. Groups of more than one need a filter
// that is 3 wide, and must evenly fill a vector or be a few whole ones.
DepthwiseLoop FindDepthwiseLoop(const Sweep& width, int64_t channels, int64_t group);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_DEPTHWISE_LOOPS_H_
