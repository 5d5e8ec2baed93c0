// Kernels in which an output channel sees one input channel through a sliding window. A thread
// computes kWidth neighbouring channels of one pixel.
#ifndef WEIR_OPS_CUDA_KERNELS_WINDOW_CUH_
#define WEIR_OPS_CUDA_KERNELS_WINDOW_CUH_

#include "weir/ops/cuda/kernels/epilogue.cuh"
#include "weir/ops/cuda/kernels/functions.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"

namespace weir::cuda {

// Calls visit(tap, input pixel) for each tap of an output pixel that is not in the padding. A
// window known to be kSide x kSide is unrolled, which puts all its loads in flight at once.
template <int kSide, typename Visit>
void ForEachTap(const WindowParams& window, int pixel, Visit visit) {
  const auto& [v, h] = window;
  const WindowParams::Corner corner = window.CornerOf(pixel);
  if constexpr (kSide != 0) {
#pragma unroll
    for (int tap = 0; tap < kSide * kSide; ++tap) {
      const int y = corner.y + tap / kSide * v.dilation;
      const int x = corner.x + tap % kSide * h.dilation;
      if (v.Contains(y) & h.Contains(x)) visit(tap, window.InputPixel(corner.image, y, x));
    }
  } else {
    // The taps before `cell`. A window may be far larger than its image.
    const auto taps = [](const AxisParams& axis, int start, int cell) {
      return cell <= start ? 0 : min(axis.taps.value(), (cell - start - 1) / axis.dilation + 1);
    };
    const int left = taps(h, corner.x, 0);
    const int right = taps(h, corner.x, h.input);
    const int bottom = taps(v, corner.y, v.input);
    for (int i = taps(v, corner.y, 0); i < bottom; ++i) {
      for (int j = left; j < right; ++j) {
        visit(
            static_cast<unsigned>(i) * h.taps.value() + j,
            window.InputPixel(corner.image, corner.y + i * v.dilation, corner.x + j * h.dilation));
      }
    }
  }
}

// kWidth is 1 unless the multiplier is.
template <int kWidth, int kSide>
__global__ void Depthwise(const ChannelwiseParams p, const float* input, const float* filter,
                          const float* bias, const float* residual, float* output) {
  using Values = Pack<float, kWidth>;
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const auto [pixel, channel] = p.channels.Divide(index);
  const unsigned input_channels = p.multiplier.Divide(p.channels.value()).quotient;
  input += p.multiplier.Divide(channel).quotient;
  filter += channel;
  Values sums = {};
  ForEachTap<kSide>(p.window, pixel, [&](int tap, unsigned cell) {
    const Values x = Values::Load(input + cell * input_channels);
    const Values w = Values::Load(filter + tap * p.channels.value());
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] += x[i] * w[i];
  });
  Epilogue{bias, residual, output, p.activation}.Store(sums, index, channel);
}

// The padding takes no part, neither in a maximum nor in the count of a mean.
template <typename Reducer, int kWidth, int kSide>
__global__ void Pool(const ChannelwiseParams p, const float* input, float* output) {
  using Values = Pack<float, kWidth>;
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const auto [pixel, channel] = p.channels.Divide(index);
  input += channel;
  Values totals;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) totals[i] = Reducer::Start();
  int count = 0;
  ForEachTap<kSide>(p.window, pixel, [&](int, unsigned cell) {
    const Values x = Values::Load(input + cell * p.channels.value());
#pragma unroll
    for (int i = 0; i < kWidth; ++i) totals[i] = Reducer::Combine(totals[i], x[i]);
    ++count;
  });
#pragma unroll
  for (int i = 0; i < kWidth; ++i) totals[i] = Reducer::Finish(totals[i], count);
  totals.Store(output + index);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_WINDOW_CUH_
