// Moves the operands of the implicit GEMM from global to shared memory, one step at a time.
#ifndef WEIR_OPS_CUDA_KERNELS_GEMM_LOADERS_CUH_
#define WEIR_OPS_CUDA_KERNELS_GEMM_LOADERS_CUH_

#include "weir/ops/cuda/kernels/element.cuh"
#include "weir/ops/cuda/kernels/gemm_params.h"
#include "weir/ops/cuda/kernels/intrinsics.cuh"

namespace weir::cuda {

// A factor's element, which the loaders only move.
template <Tiling kT>
using Cell = Either<kT.halves(), unsigned short, float>;

// No asynchronous copy is as short as one half.
template <int kCount, typename T>
void CopyCells(T* to, const T* from, bool valid) {
  if constexpr (kCount * sizeof(T) >= 4) {
    CopyAsync<kCount * sizeof(T)>(to, from, valid);
  } else {
    *to = valid ? *from : 0;
  }
}

// Where an element lies in a stage.
template <Tiling kT>
constexpr int PatchOffset(unsigned row, unsigned term) {
  constexpr int kBlock = kT.patch_block();
  if constexpr (kT.halves()) return row * kBlock + term;
  return term / 16 * kBlock + 16 * row + term % 16;
}
template <Tiling kT>
constexpr int FilterOffset(unsigned term, unsigned column) {
  constexpr int kBlock = kT.filter_block();
  constexpr int kColumns = kT.columns();
  if constexpr (kT.halves()) return term * kBlock + column;
  return term / 4 * kBlock + term % 4 * kColumns + column;
}

// The part of the output that a block computes.
struct Tile {
  int row;
  int column;
};

// A thread copies the same pack of terms of several rows, so it finds their tap once a step.
template <Tiling kT>
class PatchLoader {
 public:
  PatchLoader(const GemmParams& p, const Cell<kT>* input, Tile tile) : p_(p), input_(input) {
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      const int row = tile.row + first_row_ + i * kRowsPerPass;
      const auto [image, y, x] = p.window.CornerOf(row);
      y_[i] = row < p.rows ? y : p.window.vertical.input;  // Below the image, where all is zero.
      x_[i] = x;
      offset_[i] = p.window.InputPixel(image, y, x) * p.pixel_stride;
    }
  }

  void Load(Cell<kT>* stage, int step) const {
    Cell<kT>* to = stage + PatchOffset<kT>(first_row_, term_);
    const int term = step * kDepth + term_;
    if (p_.wide_input) {
      Copy<kPack>(to, term);
    } else {
#pragma unroll
      for (int i = 0; i < kPack; ++i) Copy<1>(to + i, term + i);
    }
  }

 private:
  static constexpr int kPack = kT.pack();
  static constexpr int kDepth = kT.depth;
  static constexpr int kRows = kT.rows();
  static constexpr int kRowsPerPass = kT.threads() / (kDepth / kPack);
  static constexpr int kPasses = CeilDiv(kRows, kRowsPerPass);

  template <int kWidth>
  void Copy(Cell<kT>* to, int term) const {
    const WindowParams& window = p_.window;
    const auto [tap, channel] = p_.channels.Divide(term);
    const auto [tap_y, tap_x] = window.horizontal.taps.Divide(tap);
    const int dy = tap_y * window.vertical.dilation;
    const int dx = tap_x * window.horizontal.dilation;
    const unsigned offset = window.InputPixel(0, dy, dx) * p_.pixel_stride +
                            static_cast<unsigned>(channel) * (kWidth == 1 ? p_.channel_stride : 1);
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      if (kRows % kRowsPerPass != 0 && first_row_ + i * kRowsPerPass >= kRows) break;
      const bool valid = (term < p_.depth) & window.vertical.Contains(y_[i] + dy) &
                         window.horizontal.Contains(x_[i] + dx);
      CopyCells<kWidth>(to + PatchOffset<kT>(i * kRowsPerPass, 0), input_ + (offset_[i] + offset),
                        valid);
    }
  }

  const GemmParams& p_;
  const Cell<kT>* input_;
  const int first_row_ = threadIdx.x / (kDepth / kPack);
  const int term_ = threadIdx.x % (kDepth / kPack) * kPack;
  unsigned offset_[kPasses];
  int y_[kPasses];
  int x_[kPasses];
};

// A thread copies the same pack of columns of several terms.
template <Tiling kT>
class FilterLoader {
 public:
  FilterLoader(const GemmParams& p, const Cell<kT>* filter, Tile tile)
      : p_(p),
        filter_(filter),
        columns_left_(p.columns - tile.column - column_),
        offset_(static_cast<unsigned>(tile.column + column_) * p.filter_column_stride) {}

  void Load(Cell<kT>* stage, int step) const {
    Cell<kT>* to = stage + FilterOffset<kT>(first_term_, column_);
    const int term = step * kDepth + first_term_;
    if (p_.wide_filter) {
      Copy<kPack>(to, term, 0);
    } else {
#pragma unroll 1
      for (int i = 0; i < kPack; ++i) Copy<1>(to + i, term, i);
    }
  }

 private:
  static constexpr int kPack = kT.pack();
  static constexpr int kDepth = kT.depth;
  static constexpr int kColumns = kT.columns();
  static constexpr int kTermsPerPass = kT.threads() / (kColumns / kPack);
  static_assert(kTermsPerPass % 4 == 0, "a pass copies whole blocks");

  template <int kWidth>
  void Copy(Cell<kT>* to, unsigned term, unsigned column) const {
    const unsigned offset = offset_ + column * p_.filter_column_stride;
#pragma unroll
    for (int i = 0; i < kDepth; i += kTermsPerPass) {
      if (kDepth % kTermsPerPass != 0 && first_term_ + i >= kDepth) break;
      const bool valid =
          (static_cast<int>(column) < columns_left_) & (static_cast<int>(term + i) < p_.depth);
      CopyCells<kWidth>(to + FilterOffset<kT>(i, 0),
                        filter_ + (offset + (term + i) * p_.filter_depth_stride), valid);
    }
  }

  const GemmParams& p_;
  const Cell<kT>* filter_;
  const int first_term_ = threadIdx.x / (kColumns / kPack);
  const int column_ = threadIdx.x % (kColumns / kPack) * kPack;
  const int columns_left_;
  const unsigned offset_;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_GEMM_LOADERS_CUH_
