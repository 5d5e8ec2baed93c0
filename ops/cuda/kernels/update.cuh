// Updates of whole variables, with the formulas of ops/descent.h. An output may be its input.
#ifndef WEIR_OPS_CUDA_KERNELS_UPDATE_CUH_
#define WEIR_OPS_CUDA_KERNELS_UPDATE_CUH_

#include "weir/ops/cuda/kernels/functions.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// The arrays of one variable's update.
template <typename T>
struct Operands {
  const T& in(int input, int i = 0) const { return static_cast<const T*>(inputs[input])[i]; }
  T& out(int output, int i) const { return static_cast<T*>(outputs[output])[i]; }

  const void* const* inputs;
  void* const* outputs;
  bool nesterov;
};

// Each has its op's name, and returns the function that updates element i with the CPU's bits.

struct AssignAdd {
  static auto For(const auto& p) {
    return [=](int i) { p.out(0, i) = Plus(p.in(0, i), p.in(1, i)); };
  }
};

struct AssignSub {
  static auto For(const auto& p) {
    return [=](int i) { p.out(0, i) = Minus(p.in(0, i), p.in(1, i)); };
  }
};

struct ApplyGradientDescent {
  static auto For(const auto& p) {
    return [=, rate = p.in(1)](int i) { p.out(0, i) = p.in(0, i) - Times(rate, p.in(2, i)); };
  }
};

struct ApplyMomentum {
  template <typename T>
  static auto For(const Operands<T>& p) {
    return [=, rate = p.in(2), momentum = p.in(4)](int i) {
      const T gradient = p.in(3, i), velocity = Times(momentum, p.in(1, i)) + gradient;
      const T direction = p.nesterov ? Times(momentum, velocity) + gradient : velocity;
      p.out(0, i) = p.in(0, i) - Times(rate, direction);
      p.out(1, i) = velocity;
    };
  }
};

struct ApplyAdam {
  template <typename T>
  static auto For(const Operands<T>& p) {
    const T rate = p.in(5) * sqrt(1 - p.in(4)) / (1 - p.in(3));
    return [=, beta1 = p.in(6), beta2 = p.in(7), epsilon = p.in(8)](int i) {
      const auto toward = [](T from, T to, T beta) { return from + Times(to - from, 1 - beta); };
      const T gradient = p.in(9, i);
      const T m = toward(p.in(1, i), gradient, beta1);
      const T v = toward(p.in(2, i), Times(gradient, gradient), beta2);
      const T direction = (p.nesterov ? toward(m, gradient, beta1) : m) / (sqrt(v) + epsilon);
      p.out(0, i) = p.in(0, i) - Times(rate, direction);
      p.out(1, i) = m;
      p.out(2, i) = v;
    };
  }
};

// The host learns of a bad index only after it has queued the updates, so they look for one.
template <typename Rule, typename T, int kCapacity>
__global__ void Update(const __grid_constant__ UpdateParams<kCapacity> p, const BadIndex* bad) {
  const int block = blockIdx.x;
  int low = 0;
  for (int high = p.size - 1; low < high;) {
    const int middle = (low + high) / 2;
    if (p.variables[middle].end_block <= block) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const auto& variable = p.variables[low];
  constexpr int kPerThread = UpdateParams<kCapacity>::kPerThread;
  const int first =
      (block - (low > 0 ? p.variables[low - 1].end_block : 0)) * kPerThread * blockDim.x;
  AwaitPreviousKernel();
  if (bad->kind != BadIndex::kNone) return;
  const auto update = Rule::For(Operands<T>{variable.in, variable.out, variable.nesterov});
#pragma unroll
  for (int k = 0; k < kPerThread; ++k) {
    const int i = first + k * blockDim.x + threadIdx.x;
    if (i < variable.count) update(i);
  }
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_UPDATE_CUH_
