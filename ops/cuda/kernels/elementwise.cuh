// Kernels in which each output element depends on one element of each input. An `Op` is generated
// code with a static Apply(a, b). An output may be one of the inputs.
#ifndef WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_
#define WEIR_OPS_CUDA_KERNELS_ELEMENTWISE_CUH_

#include "weir/ops/cuda/kernels/functions.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

template <typename Op, typename From, typename To, int kWidth>
__global__ void Unary(const UnaryParams p, const From* input, To* output) {
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const auto x = Pack<From, kWidth>::Load(input + index);
  Pack<To, kWidth> y;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) y[i] = Op::Apply(x[i], p.alpha);
  y.Store(output + index);
}

// The strides are those of the two inputs, and the innermost are 0 or 1.
template <typename Op, int kWidth>
__global__ void Binary(const LoopParams p, const float* first, const float* second, float* output) {
  using Values = Pack<float, kWidth>;
  const auto load = [](const float* from, int stride) {
    if (stride != 0) return Values::Load(from);
    Values repeated;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) repeated[i] = *from;
    return repeated;
  };
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const LoopParams::Offsets at = p.At(index);
  Values a = load(first + at.first, p.loops[0].strides.first);
  const Values b = load(second + at.second, p.loops[0].strides.second);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) a[i] = Op::Apply(a[i], b[i]);
  a.Store(output + index);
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
