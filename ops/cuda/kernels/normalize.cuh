// The elementwise passes of batch normalisation in training. Images are [pixels, channels].
#ifndef WEIR_OPS_CUDA_KERNELS_NORMALIZE_CUH_
#define WEIR_OPS_CUDA_KERNELS_NORMALIZE_CUH_

#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

__global__ void SquareDeviations(const NormalizeParams p, const float* x, const float* mean,
                                 float* squares) {
  const int i = GlobalThread();
  AwaitPreviousKernel();
  if (i >= p.count) return;
  const float deviation = x[i] - mean[p.channels.Divide(i).remainder];
  squares[i] = deviation * deviation;
}

// The terms whose sum is the scale's gradient.
__global__ void ScaleTerms(const NormalizeParams p, const float* dy, const float* x,
                           const float* mean, const float* variance, float* terms) {
  const int i = GlobalThread();
  AwaitPreviousKernel();
  if (i >= p.count) return;
  const int c = p.channels.Divide(i).remainder;
  terms[i] = dy[i] * (x[i] - mean[c]) / sqrtf(variance[c] + p.epsilon);
}

__global__ void ImageGradient(const NormalizeParams p, const float* dy, const float* x,
                              const float* scale, const float* mean, const float* variance,
                              const float* d_scale, const float* d_offset, float* dx) {
  const int i = GlobalThread();
  AwaitPreviousKernel();
  if (i >= p.count) return;
  const int c = p.channels.Divide(i).remainder;
  const float inverse = 1 / sqrtf(variance[c] + p.epsilon);
  const float pixels = static_cast<float>(p.channels.Divide(p.count).quotient);
  const float through_statistics =
      p.training ? (d_offset[c] + (x[i] - mean[c]) * inverse * d_scale[c]) / pixels : 0;
  dx[i] = (dy[i] - through_statistics) * scale[c] * inverse;
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_NORMALIZE_CUH_
