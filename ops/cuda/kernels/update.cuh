// Updates of whole variables, with the formulas of ops/descent.h. An output may be its input.
#ifndef WEIR_OPS_CUDA_KERNELS_UPDATE_CUH_
#define WEIR_OPS_CUDA_KERNELS_UPDATE_CUH_

#include "weir/ops/cuda/kernels/functions.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// Each updates element i, and has its op's name. They give the CPU's bits.

struct AssignAdd {
  static void Apply(const UpdateParams& p, int i) { p.out[0][i] = p.in[0][i] + p.in[1][i]; }
};
struct AssignSub {
  static void Apply(const UpdateParams& p, int i) { p.out[0][i] = p.in[0][i] - p.in[1][i]; }
};

struct ApplyGradientDescent {
  static void Apply(const UpdateParams& p, int i) {
    p.out[0][i] = p.in[0][i] - Times(*p.in[1], p.in[2][i]);
  }
};

struct ApplyMomentum {
  static void Apply(const UpdateParams& p, int i) {
    const float rate = *p.in[2], gradient = p.in[3][i], momentum = *p.in[4];
    const float velocity = Times(momentum, p.in[1][i]) + gradient;
    const float direction = p.nesterov ? Times(momentum, velocity) + gradient : velocity;
    p.out[0][i] = p.in[0][i] - Times(rate, direction);
    p.out[1][i] = velocity;
  }
};

struct ApplyAdam {
  static void Apply(const UpdateParams& p, int i) {
    const auto toward = [](float from, float to, float beta) {
      return from + Times(to - from, 1 - beta);
    };
    const float rate = *p.in[5] * sqrtf(1 - *p.in[4]) / (1 - *p.in[3]);
    const float beta1 = *p.in[6], beta2 = *p.in[7], epsilon = *p.in[8], gradient = p.in[9][i];
    const float m = toward(p.in[1][i], gradient, beta1);
    const float v = toward(p.in[2][i], Times(gradient, gradient), beta2);
    const float direction = (p.nesterov ? toward(m, gradient, beta1) : m) / (sqrtf(v) + epsilon);
    p.out[0][i] = p.in[0][i] - Times(rate, direction);
    p.out[1][i] = m;
    p.out[2][i] = v;
  }
};

// The host learns of a bad index only after it has queued the updates, so they look for one.
template <typename Rule>
__global__ void Update(const UpdateParams p, const BadIndex* bad) {
  const int i = GlobalThread();
  AwaitPreviousKernel();
  if (i < p.count && bad->kind == BadIndex::kNone) Rule::Apply(p, i);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_UPDATE_CUH_
