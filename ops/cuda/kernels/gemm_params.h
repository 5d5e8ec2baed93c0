// What the host and the implicit-GEMM kernel agree on.
#ifndef WEIR_OPS_CUDA_KERNELS_GEMM_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_GEMM_PARAMS_H_

#include "weir/ops/cuda/kernels/divisor.h"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// What the factors are rounded to. They are stored in float32 for the first two. Sums are always
// float32, and only kFloat32 shuns tensor cores.
enum class Math : int { kFloat32, kTensorFloat32, kBFloat16, kFloat16 };

// The factors' elements in 16 bytes.
constexpr int PackOf(Math math) { return math >= Math::kBFloat16 ? 8 : 4; }

// How a block shares out its tile of the product. Each value is compiled to a kernel of its own.
struct Tiling {
  // The lanes of a warp stand in 4 rows of 8.
  static constexpr int kLaneRows = 4;
  static constexpr int kLaneColumns = 8;

  int thread_rows;
  int thread_columns;  // A multiple of 4.
  int warp_rows;
  int warp_columns;
  int slices;    // Sets of warps that each sum a part of every step, which keeps small tiles busy.
  int depth;     // Terms of the sum in one step: a power of two, at least 16.
  int stages;    // Steps that are in shared memory or on their way there.
  int resident;  // Blocks that must fit on a multiprocessor, which bounds the registers.
  Math math = Math::kFloat32;

  constexpr int rows() const { return warp_rows * kLaneRows * thread_rows; }
  constexpr int columns() const { return warp_columns * kLaneColumns * thread_columns; }
  constexpr int threads() const { return 32 * warp_rows * warp_columns * slices; }

  constexpr int pack() const { return PackOf(math); }
  constexpr bool halves() const { return pack() == 8; }

  // A stage holds float32 patches as [depth / 16][row][16] and the filter as [depth /
  // 4][4][column]. Halves are [row][depth] and [depth][column]. The gaps after each outermost block
  // put what a warp moves at once in different banks.
  constexpr int patch_block() const { return halves() ? depth + 8 : 16 * rows() + 16; }
  constexpr int filter_block() const {
    return halves() ? columns() + 8 : 4 * columns() + (math == Math::kFloat32 ? 0 : 8);
  }
  constexpr int patch_elements() const { return (halves() ? rows() : depth / 16) * patch_block(); }
  constexpr int stage_elements() const {
    return patch_elements() + (halves() ? depth : depth / 4) * filter_block();
  }
  constexpr int shared_bytes() const {
    const int pipeline = stages * stage_elements() * (16 / pack());
    const int sums = 4 * slices * rows() * columns();
    return pipeline > sums ? pipeline : sums;
  }
};

// For each group, output[rows, columns] = patches[rows, depth] x filter[depth, columns], where a
// row is an output pixel and its patch is gathered from the input on the fly.
struct GemmParams {
  WindowParams window;
  int rows;
  int columns;
  int depth;
  Divisor channels;  // Of the input, in one group.

  // In elements. A transposed matrix has its two strides exchanged.
  int pixel_stride;
  int channel_stride;
  int filter_depth_stride;
  int filter_column_stride;
  int output_stride;

  LoopParams factor_groups;  // Where each group's input and filter begin,
  LoopParams result_groups;  // and its output and its bias.

  Divisor row_tiles;
  Divisor column_tiles;
  int steps_per_split;

  // Whether a factor can be moved 16 bytes at a time, and the output four elements at a time.
  bool wide_input;
  bool wide_filter;
  bool wide_output;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_GEMM_PARAMS_H_
