// Kernels in which each output element depends on one element of each input.
#ifndef WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_
#define WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_

#include "weir/ops/cuda/kernels/functions.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// `Op` is generated code. Its Apply takes an array with one element of each of the first kInputs
// inputs. The output may be one of the inputs.
template <typename Op, typename From, typename To, int kInputs, int kWidth>
__global__ void Map(const MapParams p, const From* x0, const From* x1, const From* x2,
                    const From* x3, To* output) {
  const From* const inputs[MapParams::kMaxInputs] = {x0, x1, x2, x3};
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.inputs[0].count) return;
  From x[kWidth][kInputs];
#pragma unroll
  for (int k = 0; k < kInputs; ++k) {
    const From* from = inputs[k] + p.inputs[k].At(index).first;
    if (p.inputs[k].loops[0].strides.first == 0) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) x[i][k] = *from;
    } else {
      const auto pack = Pack<From, kWidth>::Load(from);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) x[i][k] = pack[i];
    }
  }
  Pack<To, kWidth> y;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) y[i] = Op::Apply(x[i]);
  y.Store(output + index);
}

// The strides are the input's and the output's.
template <typename T, int kWidth>
__global__ void Copy(const LoopParams p, const T* input, T* output) {
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const auto [from, to] = p.At(index);
  Pack<T, kWidth>::Load(input + from).Store(output + to);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_
