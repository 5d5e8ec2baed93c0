// Kernels in which each output element depends on one element of each input.
#ifndef WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_
#define WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_

#include "weir/ops/cuda/kernels/functions.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// Sets x[i][k] to input k's element for the output's element `index` + i.
template <typename From, typename Value, int kWidth, int kInputs>
void LoadInput(const LoopParams& loops, const void* input, int index, int k,
               Value (&x)[kWidth][kInputs]) {
  const From* from = static_cast<const From*>(input) + loops.At(index).first;
  if (loops.loops[0].strides.first == 0) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) x[i][k] = *from;
  } else {
    const auto pack = Pack<From, kWidth>::Load(from);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) x[i][k] = pack[i];
  }
}

// `Op` is generated code. Its Apply takes an array with one element of each input, as a Value.
// There are as many inputs as types in From. The output may be one of them.
template <typename Op, typename Value, typename To, int kWidth, typename... From>
__global__ void Map(const MapParams p, const void* x0, const void* x1, const void* x2,
                    const void* x3, To* output) {
  const void* const inputs[MapParams::kMaxInputs] = {x0, x1, x2, x3};
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.inputs[0].count) return;
  Value x[kWidth][sizeof...(From)];
  int k = 0;
  ((LoadInput<From>(p.inputs[k], inputs[k], index, k, x), ++k), ...);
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
