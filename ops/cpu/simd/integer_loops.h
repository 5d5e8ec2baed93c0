// The microkernels of products of bytes, for the best instruction set of this machine. They take
// the depth a *quad* of four bytes at a time, unsigned from the image and signed from the weights.

#ifndef WEIR_OPS_CPU_SIMD_INTEGER_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_INTEGER_LOOPS_H_

#include <cstdint>
#include <span>

#include "weir/ops/cpu/simd/cut.h"

namespace weir::cpu {

// Row i is made of the bytes at starts[i] + offset + run, for each of the runs.
struct ByteRows {
  const uint8_t* const* starts;
  int64_t count;
  int64_t offset;
  std::span<const int64_t> runs;
  int64_t quads;  // In each run.
  int zero;
};

// What was left of one vector of weights that did not fit their place in a panel. That is so if
// they exceed a byte once their zero is taken off, or if without VNNI a 16-bit sum could overflow.
struct Rest {
  int32_t run;
  int32_t quad;
  // The vector follows.
};

// Some vectors of columns. First comes the sum of each column's weights, and then for each quad of
// each run the columns' weights.
struct BytePanel {
  const int8_t* data;
  int vectors;
  int64_t batch;  // Without VNNI, how many quads of a run are added up in 16 bits at a time.
  const int64_t* rest_offsets;  // From `rests`, where those of each vector begin, and the last end.
  const int8_t* rests;
  // Each quad of each tile fetches the line at `ahead` into the cache, and moves it on by `step`.
  uintptr_t ahead;
  uintptr_t step;
};

// One line of a depthwise convolution. A *word* has the bytes of four lines at one cell and
// channel.
struct DepthwiseLine {
  const int32_t* words;
  std::span<const int64_t> taps;  // Where each one's words are, from those of the window's first.
  const int8_t* weights;          // As in a panel as wide as all the channels.
  int64_t pixels;
  int64_t pixel_stride;
  int64_t vectors;  // Of channels.
  int zero;
};

// The depthwise loop does this many pixels at once, and so reads and writes beyond the last.
inline constexpr int kDepthwisePixels = 7;

struct IntegerLoops {
  int64_t lanes;
  int panel_vectors;
  // Whether, for lack of VNNI, each half of a quad is first added up in 16 bits. The weights in
  // such a sum may then come to no more than 128 of either sign.
  bool saturates;

  // Stores the sums of (a - zero) * b, in dense rows of b.vectors.
  void (*multiply)(const ByteRows& a, BytePanel& b, int32_t* sums);

  void (*interleave)(const uint8_t* const lines[4], int64_t count, int32_t* words);
  void (*depthwise)(const DepthwiseLine& line, int32_t* sums);
};

IntegerLoops FindIntegerLoops();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_INTEGER_LOOPS_H_
