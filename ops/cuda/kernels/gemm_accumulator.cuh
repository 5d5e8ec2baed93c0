// The arithmetic of the implicit GEMM: one thread's sums, in registers.
#ifndef WEIR_OPS_CUDA_KERNELS_GEMM_ACCUMULATOR_CUH_
#define WEIR_OPS_CUDA_KERNELS_GEMM_ACCUMULATOR_CUH_

#include "weir/ops/cuda/kernels/gemm_loaders.cuh"
#include "weir/ops/cuda/kernels/gemm_params.h"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"

namespace weir::cuda {

// The part of a tile, and of each step, that this thread's warp works on.
template <Tiling kT>
struct WarpShare {
  static constexpr int kRows = Tiling::kLaneRows * kT.thread_rows;
  static constexpr int kColumns = Tiling::kLaneColumns * kT.thread_columns;
  static constexpr int kDepth = kT.depth / kT.slices;

  const unsigned lane = threadIdx.x % 32;
  const unsigned warp = threadIdx.x / 32;
  const unsigned row = warp / kT.warp_columns % kT.warp_rows * kRows;
  const unsigned column = warp % kT.warp_columns * kColumns;
  const unsigned slice = kT.slices == 1 ? 0 : warp / (kT.warp_columns * kT.warp_rows);

  // Where a finished sum goes, in [slice][row][column].
  int SumOffset(unsigned row_in_warp, unsigned column_in_warp) const {
    constexpr int kTileRows = kT.rows();
    constexpr int kTileColumns = kT.columns();
    return (slice * kTileRows + row + row_in_warp) * kTileColumns + column + column_in_warp;
  }
};

// For halves. A warp works in blocks of 16 rows and 8 columns.
template <Tiling kT>
class Accumulator {
 public:
  void Multiply(const unsigned short* patches, const unsigned short* filter) {
    // A lane names one row of one of the four quarters of a 16x16 block.
    const unsigned line = warp_.lane % 16, along = warp_.lane / 16 * 8;
    patches += PatchOffset<kT>(warp_.row + line, warp_.slice * Warp::kDepth + along);
    filter += FilterOffset<kT>(warp_.slice * Warp::kDepth + line, warp_.column + along);
#pragma unroll
    for (int term = 0; term < Warp::kDepth; term += 16) {
      unsigned a[kBlockRows][4];
#pragma unroll
      for (int i = 0; i < kBlockRows; ++i) {
        LoadMatrices<false>(a[i], patches + PatchOffset<kT>(16 * i, term));
      }
#pragma unroll
      for (int j = 0; j < kBlockColumns; j += 2) {
        unsigned b[4];
        LoadMatrices<true>(b, filter + FilterOffset<kT>(term, 8 * j));
#pragma unroll
        for (int i = 0; i < kBlockRows; ++i) {
          MultiplyHalves<kT.math == Math::kBFloat16>(sums_[i][j], a[i], b[0], b[1]);
          MultiplyHalves<kT.math == Math::kBFloat16>(sums_[i][j + 1], a[i], b[2], b[3]);
        }
      }
    }
  }

  static Float4 InColumnOrder(Float4 sums) { return sums; }

  void Store(float* to) const {
    to += warp_.SumOffset(warp_.lane / 4, warp_.lane % 4 * 2);
    constexpr int kColumns = kT.columns();
#pragma unroll
    for (int i = 0; i < kBlockRows; ++i) {
#pragma unroll
      for (int j = 0; j < kBlockColumns; ++j) {
        const float (&sums)[4] = sums_[i][j];
        Pack<float, 2>{sums[0], sums[1]}.Store(to + 16 * i * kColumns + 8 * j);
        Pack<float, 2>{sums[2], sums[3]}.Store(to + (16 * i + 8) * kColumns + 8 * j);
      }
    }
  }

 private:
  using Warp = WarpShare<kT>;
  static constexpr int kBlockRows = Warp::kRows / 16;
  static constexpr int kBlockColumns = Warp::kColumns / 8;
  static_assert(Warp::kRows % 16 == 0 && Warp::kDepth % 16 == 0);

  const Warp warp_;
  float sums_[kBlockRows][kBlockColumns][4] = {};
};

// For TensorFloat-32. A warp works in blocks of 16 rows and 32 columns, which are four products
// whose columns interleave, so that every access to shared memory is 16 bytes wide.
template <Tiling kT>
  requires(kT.math == Math::kTensorFloat32)
class Accumulator<kT> {
 public:
  void Multiply(const float* patches, const float* filter) {
    const unsigned first_term = warp_.slice * Warp::kDepth + 4 * t_;
    patches += PatchOffset<kT>(warp_.row + g_, first_term);
    filter += FilterOffset<kT>(first_term, warp_.column + 4 * g_);
#pragma unroll
    for (int term = 0; term < Warp::kDepth; term += 16) {
#pragma unroll
      for (int j = 0; j < kBlockColumns; ++j) {
        Float4 b[4];
#pragma unroll
        for (int k = 0; k < 4; ++k)
          b[k] = Float4::Load(filter + FilterOffset<kT>(term + k, 32 * j));
#pragma unroll
        for (int i = 0; i < kBlockRows; ++i) {
          const Float4 top = Float4::Load(patches + PatchOffset<kT>(16 * i, term));
          const Float4 bottom = Float4::Load(patches + PatchOffset<kT>(16 * i + 8, term));
#pragma unroll
          for (int c = 0; c < 4; ++c) {
            MultiplyTensorFloats(sums_[i][j][c].lanes, top.lanes, bottom.lanes,
                                 {b[0][c], b[1][c], b[2][c], b[3][c]});
          }
        }
      }
    }
  }

  static Float4 InColumnOrder(Float4 sums) { return sums; }

  void Store(float* to) const {
#pragma unroll
    for (int i = 0; i < kBlockRows; ++i) {
#pragma unroll
      for (int j = 0; j < kBlockColumns; ++j) {
#pragma unroll
        for (int n = 0; n < 4; ++n) {
          const auto& block = sums_[i][j];
          Float4{block[0][n], block[1][n], block[2][n], block[3][n]}.Store(
              to + warp_.SumOffset(16 * i + n / 2 * 8 + g_, 32 * j + 8 * t_ + n % 2 * 4));
        }
      }
    }
  }

 private:
  using Warp = WarpShare<kT>;
  static constexpr int kBlockRows = Warp::kRows / 16;
  static constexpr int kBlockColumns = Warp::kColumns / 32;
  static_assert(Warp::kRows % 16 == 0 && Warp::kDepth % 16 == 0);

  const Warp warp_;
  const unsigned g_ = warp_.lane / 4;
  const unsigned t_ = warp_.lane % 4;
  Float4 sums_[kBlockRows][kBlockColumns][4] = {};
};

// In true float32. A thread has every fourth row of its warp, and four of every 32 columns.
template <Tiling kT>
  requires(kT.math == Math::kFloat32)
class Accumulator<kT> {
 public:
  void Multiply(const float* patches, const float* filter) {
    patches += PatchOffset<kT>(warp_.row + row_, warp_.slice * Warp::kDepth);
    filter += FilterOffset<kT>(warp_.slice * Warp::kDepth, warp_.column + column_);
#pragma unroll
    for (int term = 0; term < Warp::kDepth; term += 4) {
      Float4 a[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) a[i] = Float4::Load(patches + PatchOffset<kT>(4 * i, term));
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        Float4 b[kPacks];
#pragma unroll
        for (int j = 0; j < kPacks; ++j) {
          b[j] = Float4::Load(filter + FilterOffset<kT>(term + k, 32 * j));
        }
        // Going back and forth, each product shares an operand with the one before.
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
#pragma unroll
          for (int n = 0; n < 4 * kPacks; ++n) {
            const int c = i % 2 == 0 ? n : 4 * kPacks - 1 - n;
            sums_[i][c / 4][c % 4 ^ 1] += a[i][k] * b[c / 4][c % 4];
          }
        }
      }
    }
  }

  // Neighbouring columns trade places in the sums, which puts each sum and its filter value in
  // different register banks.
  static Float4 InColumnOrder(Float4 sums) { return {sums[1], sums[0], sums[3], sums[2]}; }

  void Store(float* to) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kPacks; ++j) {
        sums_[i][j].Store(to + warp_.SumOffset(4 * i + row_, 32 * j + column_));
      }
    }
  }

 private:
  using Warp = WarpShare<kT>;
  static constexpr int kRows = kT.thread_rows;
  static constexpr int kPacks = kT.thread_columns / 4;
  static_assert(Warp::kDepth % 4 == 0);

  // Shared memory serves 16-byte loads at twice the rate when lanes that differ only in bit 0, or
  // only in bit 1, read the same address. So bit 0 picks a column and bit 1 picks a row.
  const Warp warp_;
  const unsigned row_ = (warp_.lane >> 1 & 1) | (warp_.lane >> 3 & 2);
  const unsigned column_ = 4 * ((warp_.lane & 1) | (warp_.lane >> 1 & 6));
  Float4 sums_[kRows][kPacks] = {};
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_GEMM_ACCUMULATOR_CUH_
