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
  if (kind == kGelu) return map([](float x) { return Gelu(x); });
  if (kind == kGeluTanh) return map([](float x) { return GeluTanh(x); });
  if (kind == kSaturate) return map([](float x) { return Saturate(x); });
  if (kind == kHardSwish) return map([](float x) { return HardSwish(x); });
  return map([&](float x) { return (kind == kSwish ? x : 1) * Sigmoid(x); });
}

// Calls `use` with a pointer of the array's own type.
inline auto Visit(AnyFloats array, auto use) {
  if (array.type == AnyFloats::kFloat32) return use(static_cast<float*>(array.data));
  if (array.type == AnyFloats::kFloat16) return use(static_cast<Float16*>(array.data));
  return use(static_cast<BFloat16*>(array.data));
}

template <int kWidth>
void StoreWithEpilogue(const EpilogueParams& p, Pack<float, kWidth> sums, int index, int channel) {
  const auto add = [&](AnyFloats term, int at) {
    if (term.data == nullptr) return;
    sums += Visit(term, [&]<typename T>(T* data) {
      return Pack<T, kWidth>::Load(data + at).template As<float>();
    });
  };
  add(p.bias, channel);
  add(p.residual, index);
  sums = Activate(sums, p.activation);
  Visit(p.output, [&]<typename T>(T* data) { sums.template As<T>().Store(data + index); });
}

// Applies an epilogue to the `count` sums that one of NVIDIA's libraries has written, perhaps in
// place.
template <typename T, int kWidth>
__global__ void Finish(const int count, const Divisor channels, const T* sums,
                       const EpilogueParams epilogue) {
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= count) return;
  StoreWithEpilogue(epilogue, Pack<T, kWidth>::Load(sums + index).template As<float>(), index,
                    channels.Divide(index).remainder);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_EPILOGUE_CUH_
