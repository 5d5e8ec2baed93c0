// Convolution as a matrix product whose left operand is never stored. A plain matrix product is the
// case of a 1x1 window. The order of every sum is fixed.
#ifndef WEIR_OPS_CUDA_KERNELS_GEMM_CUH_
#define WEIR_OPS_CUDA_KERNELS_GEMM_CUH_

#include "weir/ops/cuda/kernels/epilogue.cuh"
#include "weir/ops/cuda/kernels/gemm_accumulator.cuh"
#include "weir/ops/cuda/kernels/gemm_loaders.cuh"
#include "weir/ops/cuda/kernels/gemm_params.h"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"

namespace weir::cuda {

// Leaves this block's share of the tile's sums in shared memory, as [slice][row][column].
template <Tiling kT>
void MultiplyTile(const GemmParams& p, const float* input, const float* filter, Tile tile) {
  constexpr int kStages = kT.stages;
  constexpr int kStageFloats = kT.stage_floats();
  constexpr int kFilterOffset = kT.patch_floats();
  float* const shared = SharedMemory<float>();
  const PatchLoader<kT> patches(p, input, tile);
  const FilterLoader<kT> weights(p, filter, tile);
  Accumulator<kT> accumulator;
  const int begin = static_cast<int>(blockIdx.y) * p.steps_per_split;
  const int end = min(begin + p.steps_per_split, CeilDiv(p.depth, int{kT.depth}));
  const auto load = [&](int stage, int step) {
    if (step < end) {
      patches.Load(shared + stage * kStageFloats, step);
      weights.Load(shared + stage * kStageFloats + kFilterOffset, step);
    }
    CommitCopies();
  };

  AwaitPreviousKernel();
#pragma unroll 1
  for (int stage = 0; stage < kStages - 1; ++stage) load(stage, begin + stage);
  int stage = 0;
  int free_stage = kStages - 1;
#pragma unroll 1
  for (int step = begin; step < end; ++step) {
    AwaitCopies<kStages - 2>();
    __syncthreads();  // This step has arrived, and every warp is done with the one before.
    load(free_stage, step + kStages - 1);
    const float* operands = shared + stage * kStageFloats;
    accumulator.Multiply(operands, operands + kFilterOffset);
    free_stage = stage;
    stage = stage + 1 == kStages ? 0 : stage + 1;
  }
  AdmitNextKernel();
  __syncthreads();
  accumulator.Store(shared);
  __syncthreads();
}

// True in the last of a tile's blocks to get here, which then sees what the others wrote. That
// block's increment wraps the counter back to zero for the next launch.
inline bool ArrivesLast(unsigned* counter) {
  __threadfence();
  __syncthreads();
  const unsigned last = gridDim.y - 1;
  if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(counter, last) == last)) return false;
  __threadfence();
  return true;
}

// The grid is [tiles, splits]. With several splits, each block sums a part of the depth into
// `partials`, and the last to finish adds them up in order. `arrivals` has a zero for each tile.
template <Tiling kT>
__global__ void __launch_bounds__(kT.threads(), kT.resident)
    ImplicitGemm(const GemmParams p, const float* input, const float* filter, const float* bias,
                 const float* residual, float* output, float* partials, unsigned* arrivals) {
  constexpr int kColumns = kT.columns();
  constexpr int kTileFloats = kT.rows() * kColumns;
  constexpr int kPassFloats = 4 * kT.threads();
  const auto [band, column_tile] = p.column_tiles.Divide(static_cast<int>(blockIdx.x));
  const auto [group, row_tile] = p.row_tiles.Divide(band);
  const Tile tile = {group, row_tile * (kTileFloats / kColumns), column_tile * kColumns};
  MultiplyTile<kT>(p, input, filter, tile);

  // From here on a thread keeps to four columns, so that a warp writes whole lines.
  const int first = 4 * static_cast<int>(threadIdx.x);
  const int column = tile.column + first % kColumns;
  const int end =
      column < p.columns ? min(kTileFloats / kColumns, p.rows - tile.row) * kColumns : 0;
  const auto own_sums = [](int at) {
    Float4 sums = Float4::Load(SharedMemory<float>() + at);
#pragma unroll
    for (int slice = 1; slice < kT.slices; ++slice) {
      sums += Float4::Load(SharedMemory<float>() + slice * kTileFloats + at);
    }
    return Accumulator<kT>::InColumnOrder(sums);
  };

  const int splits = static_cast<int>(gridDim.y);
  if (splits > 1) {
    partials += blockIdx.x * splits * kTileFloats;
    for (int at = first; at < end; at += kPassFloats) {
      own_sums(at).Store(partials + blockIdx.y * kTileFloats + at);
    }
    if (!ArrivesLast(arrivals + blockIdx.x)) return;
  }

  const Epilogue epilogue = {bias, residual, output, p.activation};
  const int channel = group * p.columns + column;
#pragma unroll 1
  for (int at = first; at < end; at += kPassFloats) {
    Float4 sums = {};
    if (splits == 1) {
      sums = own_sums(at);
    } else {
#pragma unroll 4
      for (int i = 0; i < splits; ++i) sums += Float4::Load(partials + i * kTileFloats + at);
    }
    const int index = (tile.row + at / kColumns) * p.output_stride + channel;
    if (p.wide_output) {
      epilogue.Store(sums, index, channel);
    } else {
#pragma unroll 1
      for (int i = 0; i < min(4, p.columns - column); ++i) {
        epilogue.Store<1>({sums[0]}, index + i, channel + i);
        sums = {sums[1], sums[2], sums[3]};  // Indexing by i would move the sums to local memory.
      }
    }
  }
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_GEMM_CUH_
