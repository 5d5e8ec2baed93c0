// Kernels that move elements, and may change how they are stored.
#ifndef WEIR_OPS_CUDA_KERNELS_COPY_CUH_
#define WEIR_OPS_CUDA_KERNELS_COPY_CUH_

#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// The strides are the input's and the output's.
template <typename From, typename To, int kWidth>
__global__ void Copy(const LoopParams p, const From* input, To* output) {
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const auto [from, to] = p.At(index);
  Pack<From, kWidth>::Load(input + from).template As<To>().Store(output + to);
}

// A block takes 32x32 elements through shared memory, so that warps both read and write whole
// lines.
template <typename From, typename To>
__global__ void Transpose(const TransposeParams p, const From* input, To* output) {
  constexpr int kSide = 32;
  constexpr int kPitch = kSide + 1;  // A column then lies in many banks.
  To* const tile = SharedMemory<To>();
  const auto [band, input_tile] = p.input_tiles.Divide(static_cast<int>(blockIdx.x));
  const auto [matrix, output_tile] = p.output_tiles.Divide(band);
  const auto [from, to] = p.outer.At(matrix);
  const int x = kSide * input_tile, y = kSide * output_tile;
  const int lane = threadIdx.x % kSide, warp = threadIdx.x / kSide, warps = blockDim.x / kSide;
  AwaitPreviousKernel();
  for (int i = warp; i < kSide; i += warps) {
    if (x + lane >= p.input_size || y + i >= p.output_size) continue;
    tile[i * kPitch + lane] = Convert<To>(input[from + (y + i) * p.input_stride + x + lane]);
  }
  __syncthreads();
  for (int i = warp; i < kSide; i += warps) {
    if (x + i >= p.input_size || y + lane >= p.output_size) continue;
    output[to + (x + i) * p.output_stride + y + lane] = tile[lane * kPitch + i];
  }
}

// Lengthens rows with zeros, to a multiple of 8.
template <typename From, typename To>
__global__ void PadRows(const int count, const int length, const Divisor padded, const From* input,
                        To* output) {
  const int index = GlobalThread() * 8;
  AwaitPreviousKernel();
  if (index >= count) return;
  const auto [row, column] = padded.Divide(index);
  Pack<float, 8> values = {};
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (column + i < length) values[i] = input[row * length + column + i];
  }
  values.As<To>().Store(output + index);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_COPY_CUH_
