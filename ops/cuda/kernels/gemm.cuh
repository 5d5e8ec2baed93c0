// Convolution as a matrix product whose left operand is never stored. A plain matrix product is the
// case of a 1x1 window. The order of every sum is fixed.
#ifndef WEIR_OPS_CUDA_KERNELS_GEMM_CUH_
#define WEIR_OPS_CUDA_KERNELS_GEMM_CUH_

#include "weir/ops/cuda/kernels/arrival.cuh"
#include "weir/ops/cuda/kernels/epilogue.cuh"
#include "weir/ops/cuda/kernels/gemm_accumulator.cuh"
#include "weir/ops/cuda/kernels/gemm_loaders.cuh"
#include "weir/ops/cuda/kernels/gemm_params.h"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"

namespace weir::cuda {

// Leaves this block's share of the tile's sums in shared memory, as [slice][row][column].
template <Tiling kT>
void MultiplyTile(const GemmParams& p, const Cell<kT>* input, const Cell<kT>* filter, Tile tile) {
  constexpr int kStages = kT.stages;
  constexpr int kStageCells = kT.stage_elements();
  constexpr int kFilterOffset = kT.patch_elements();
  Cell<kT>* const shared = SharedMemory<Cell<kT>>();
  const PatchLoader<kT> patches(p, input, tile);
  const FilterLoader<kT> weights(p, filter, tile);
  Accumulator<kT> accumulator;
  const int begin = static_cast<int>(blockIdx.y) * p.steps_per_split;
  const int end = min(begin + p.steps_per_split, CeilDiv(p.depth, int{kT.depth}));
  const auto load = [&](int stage, int step) {
    if (step < end) {
      patches.Load(shared + stage * kStageCells, step);
      weights.Load(shared + stage * kStageCells + kFilterOffset, step);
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
    const Cell<kT>* operands = shared + stage * kStageCells;
    accumulator.Multiply(operands, operands + kFilterOffset);
    free_stage = stage;
    stage = stage + 1 == kStages ? 0 : stage + 1;
  }
  AdmitNextKernel();
  __syncthreads();
  accumulator.Store(SharedMemory<float>());
  __syncthreads();
}

// The grid is [tiles, splits]. With several splits, each block sums a part of the depth into
// `partials`, and the last to finish adds them up in order. `arrivals` has a zero for each tile.
template <Tiling kT>
__global__ void __launch_bounds__(kT.threads(), kT.resident)
    ImplicitGemm(const GemmParams p, const Cell<kT>* input, const Cell<kT>* filter,
                 const EpilogueParams epilogue, float* partials, unsigned* arrivals) {
  constexpr int kColumns = kT.columns();
  constexpr int kTileFloats = kT.rows() * kColumns;
  constexpr int kPassFloats = 4 * kT.threads();
  const auto [band, column_tile] = p.column_tiles.Divide(static_cast<int>(blockIdx.x));
  const auto [group, row_tile] = p.row_tiles.Divide(band);
  const Tile tile = {row_tile * (kTileFloats / kColumns), column_tile * kColumns};
  const LoopParams::Offsets factors = p.factor_groups.At(group);
  MultiplyTile<kT>(p, input + factors.first, filter + factors.second, tile);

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

  const LoopParams::Offsets results = p.result_groups.At(group);
  const int channel = results.second + column;
#pragma unroll 1
  for (int at = first; at < end; at += kPassFloats) {
    Float4 sums = {};
    if (splits == 1) {
      sums = own_sums(at);
    } else {
#pragma unroll 4
      for (int i = 0; i < splits; ++i) sums += Float4::Load(partials + i * kTileFloats + at);
    }
    const int index = results.first + (tile.row + at / kColumns) * p.output_stride + column;
    if (p.wide_output) {
      StoreWithEpilogue(epilogue, sums, index, channel);
    } else {
#pragma unroll 1
      for (int i = 0; i < min(4, p.columns - column); ++i) {
        StoreWithEpilogue<1>(epilogue, {sums[0]}, index + i, channel + i);
        sums = {sums[1], sums[2], sums[3]};  // Indexing by i would move the sums to local memory.
      }
    }
  }
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_GEMM_CUH_
