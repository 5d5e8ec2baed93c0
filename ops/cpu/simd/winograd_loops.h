// The transforms of Winograd's F(4x4, 3x3), for the best instruction set of this machine.
//
// Each takes a square of pixels to another, channel by channel. Between them a 3x3 convolution
// gives a tile of 4x4 results for 36 multiplications, one at each of 6x6 points, rather than 144.

#ifndef WEIR_OPS_CPU_SIMD_WINOGRAD_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_WINOGRAD_LOOPS_H_

#include <array>
#include <cstdint>

#include "weir/ops/geometry/window.h"

namespace weir::cpu {

struct WinogradLoops {
  static constexpr int kFilterSide = 3;
  static constexpr int kTileSide = 4;
  static constexpr int kPatchSide = 6;  // Of the cells that a tile depends on.
  static constexpr int kPoints = kPatchSide * kPatchSide;
  static constexpr int kPointOfOnes = kPatchSide + 1;  // What is added here goes to a whole tile.
  static constexpr int kChannelUnit = 16;              // Every count is a multiple of this.

  // `pixels` lists a square in row-major order, and point p is at points + p * stride.
  using ToPoints = void (*)(const float* const* pixels, int64_t count, float* points,
                            int64_t stride);
  // Returns whether all that it wrote is finite.
  using FromPoints = bool (*)(const float* points, int64_t stride, int64_t count,
                              float* const* pixels);

  ToPoints from_patch;
  ToPoints from_filter;
  FromPoints to_tile;

  // The adjoints of the last two, for the gradient of the filter.
  FromPoints to_filter;
  ToPoints from_tile;
};

WinogradLoops FindWinogradLoops();

// Whether the filter is 3x3 with no dilation, and the strides and the channels are as the
// transforms need them.
bool SuitsWinograd(const WindowGeometry& geometry);

// Inference has more forms. Each gives `results` along an axis from a filter of `taps`, for as many
// multiplications as the cells that they depend on. A tile is a line or a square.
struct WinogradForm {
  constexpr int cells() const { return results + taps - 1; }
  bool operator==(const WinogradForm&) const = default;

  int results;
  int taps;
  int axes;
};

// More than 8x8 cells, or than 10 in a line, would round too much. Smaller tiles have smaller
// weights.
inline constexpr WinogradForm kWinogradForms[] = {{2, 3, 2}, {3, 3, 2}, {4, 3, 2}, {6, 3, 2},
                                                  {2, 5, 2}, {4, 5, 2}, {4, 3, 1}, {6, 3, 1},
                                                  {4, 5, 1}, {4, 7, 1}};
inline constexpr int kMostCells = 64;

// Where a tile of results goes, as clamp(result + bias + term, low, high). NaN stays.
struct ResultTile {
  static constexpr int kMostPixels = 36;

  const float* bias;
  bool adds;  // Whether there are terms.
  float low;
  float high;
  int64_t ahead;  // The floats from here to the next tile.
  std::array<float*, kMostPixels> pixels;
  std::array<const float*, kMostPixels> terms;
};

// The first and the last take any count from kChannelUnit up.
struct ForwardTransforms {
  // The next patch lies this many floats `ahead`.
  void (*from_patch)(const float* const* pixels, int64_t count, int64_t ahead, float* points,
                     int64_t stride);
  WinogradLoops::ToPoints from_filter;
  // Returns whether all the results were finite before they were added to and clamped.
  bool (*to_results)(const float* points, int64_t stride, int64_t count, const ResultTile& tile);
};

ForwardTransforms FindForwardTransforms(const WinogradForm& form);  // One of those above.

// The products of F(4x4, 3x3) with a filter that is transformed in registers as it is read. Its
// taps are a quarter of its points, and with so few tiles the time is that of reading them.
struct FewTilesLoop {
  static constexpr int kDepth = 32;  // The channels in a block, whose taps and patches stay in L1.
  static constexpr int kTaps = WinogradLoops::kFilterSide * WinogradLoops::kFilterSide;

  int tiles;    // Those that it takes at a time.
  int columns;  // One vector.
  int cost;     // For each pair of channels, in multiply-adds.

  // For one block. `patches` is [point][tile][kDepth], `taps` is [depth][tap][columns] and is
  // followed by the next block's, and `products` is [point][tile][columns]. It adds to them if
  // `adds`.
  void (*multiply)(const float* patches, const float* taps, int64_t depth, bool adds,
                   float* products);
};

FewTilesLoop FindFewTilesLoop();

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_WINOGRAD_LOOPS_H_
