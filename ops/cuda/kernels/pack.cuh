#ifndef WEIR_OPS_CUDA_KERNELS_PACK_CUH_
#define WEIR_OPS_CUDA_KERNELS_PACK_CUH_

#include "weir/ops/cuda/kernels/element.cuh"

namespace weir::cuda {

// Neighbouring elements that are loaded and stored together.
template <typename T, int kWidth>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Pack {
  T lanes[kWidth];

  static Pack Load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  void Store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }

  static Pack Repeat(T value) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) pack[i] = value;
    return pack;
  }

  template <typename To>
  Pack<To, kWidth> As() const {
    Pack<To, kWidth> pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) pack[i] = Convert<To>(lanes[i]);
    return pack;
  }

  T& operator[](int i) { return lanes[i]; }
  const T& operator[](int i) const { return lanes[i]; }

  Pack& operator+=(const Pack& other) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) lanes[i] += other[i];
    return *this;
  }
};

using Float4 = Pack<float, 4>;

// This thread's place in a one-dimensional grid.
inline int GlobalThread() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_PACK_CUH_
