// What follows a convolution or a matrix product while its result is still in registers.
#ifndef WEIR_OPS_CUDA_KERNELS_EPILOGUE_CUH_
#define WEIR_OPS_CUDA_KERNELS_EPILOGUE_CUH_

#include "weir/ops/cuda/kernels/functions.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

template <int kWidth>
Pack<float, kWidth> Activate(Pack<float, kWidth> values, ActivationParams activation) {
  const auto map = [&](auto function) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = function(values[i]);
    return values;
  };
  // The cheap and common ones first: a switch would cost them an indirect branch.
  using enum ActivationParams::Kind;
  const ActivationParams::Kind kind = activation.kind;
  if (kind <= kRelu) return kind == kNone ? values : map([](float x) { return Relu(x); });
  if (kind == kRelu6) return map([](float x) { return Relu6(x); });
  if (kind == kLeakyRelu) return map([&](float x) { return LeakyRelu(x, activation.alpha); });
  if (kind == kElu) return map([](float x) { return Elu(x); });
  if (kind == kTanh) return map([](float x) { return tanhf(x); });
  return map([&](float x) { return (kind == kSwish ? x : 1) * Sigmoid(x); });
}

// output = activation(sums + bias + residual). The bias and the residual may be null.
struct Epilogue {
  const float* bias;
  const float* residual;
  float* output;
  ActivationParams activation;

  template <int kWidth>
  void Store(Pack<float, kWidth> sums, int index, int channel) const {
    if (bias != nullptr) sums += Pack<float, kWidth>::Load(bias + channel);
    if (residual != nullptr) sums += Pack<float, kWidth>::Load(residual + index);
    Activate(sums, activation).Store(output + index);
  }
};

// Applies an epilogue in place, to the `count` sums that one of NVIDIA's libraries has written.
template <int kWidth>
__global__ void Finish(const ChannelwiseParams p, const float* bias, const float* residual,
                       float* output) {
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  Epilogue{bias, residual, output, p.activation}.Store(Pack<float, kWidth>::Load(output + index),
                                                       index, p.channels.Divide(index).remainder);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_EPILOGUE_CUH_
