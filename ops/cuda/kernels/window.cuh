// Kernels in which an output channel sees one input channel through a sliding window. A thread
// computes kWidth neighbouring channels of one pixel.
#ifndef WEIR_OPS_CUDA_KERNELS_WINDOW_CUH_
#define WEIR_OPS_CUDA_KERNELS_WINDOW_CUH_

#include "weir/ops/cuda/kernels/epilogue.cuh"
#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"
#include "weir/ops/cuda/kernels/reducers.cuh"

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
template <typename In, typename Weight, int kWidth, int kSide>
__global__ void Depthwise(const ChannelwiseParams p, const In* input, const Weight* filter,
                          const EpilogueParams epilogue) {
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const auto [pixel, channel] = p.channels.Divide(index);
  const unsigned input_channels = p.multiplier.Divide(p.channels.value()).quotient;
  input += p.multiplier.Divide(channel).quotient;
  filter += channel;
  Pack<float, kWidth> sums = {};
  ForEachTap<kSide>(p.window, pixel, [&](int tap, unsigned cell) {
    const auto x = Pack<In, kWidth>::Load(input + cell * input_channels);
    const auto w = Pack<Weight, kWidth>::Load(filter + tap * p.channels.value());
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] += x[i] * w[i];
  });
  StoreWithEpilogue(epilogue, sums, index, channel);
}

// The padding takes no part, neither in a maximum nor in the count of a mean.
template <typename Reducer, typename In, typename Out, int kWidth, int kSide>
__global__ void Pool(const ChannelwiseParams p, const In* input, Out* output) {
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const auto [pixel, channel] = p.channels.Divide(index);
  input += channel;
  typename Reducer::Total totals[kWidth];
#pragma unroll
  for (int i = 0; i < kWidth; ++i) totals[i] = Reducer::Start();
  int count = 0;
  ForEachTap<kSide>(p.window, pixel, [&](int, unsigned cell) {
    const auto x = Pack<In, kWidth>::Load(input + cell * p.channels.value()).template As<float>();
#pragma unroll
    for (int i = 0; i < kWidth; ++i) totals[i] = Reducer::Combine(totals[i], x[i]);
    ++count;
  });
  Pack<Out, kWidth> results;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) results[i] = Convert<Out>(Reducer::Finish(totals[i], count));
  results.Store(output + index);
}

// Calls visit(tap, output pixel) for each window that covers an input pixel, in their order.
template <typename Visit>
void ForEachWindowOver(const WindowParams& window, int image, int y, int x, Visit visit) {
  const auto along = [](const AxisParams& axis, int cell, auto next) {
    const int padded = cell + axis.pad;
    const int beyond = padded - (axis.taps.value() - 1) * axis.dilation;
    const int last = min(padded / axis.stride, axis.output.value() - 1);
    for (int at = beyond <= 0 ? 0 : (beyond - 1) / axis.stride + 1; at <= last; ++at) {
      const int offset = padded - at * axis.stride;
      if (offset % axis.dilation == 0) next(offset / axis.dilation, at);
    }
  };
  const AxisParams &v = window.vertical, &h = window.horizontal;
  along(v, y, [&](int i, int row) {
    along(h, x, [&](int j, int column) {
      visit(static_cast<unsigned>(i) * h.taps.value() + j,
            (image * v.output.value() + row) * h.output.value() + column);
    });
  });
}

// A thread for each few elements of the image. A maximum's gradient goes to the first, or the first
// NaN.
template <bool kMax, typename Image, typename In, typename Out, int kWidth>
__global__ void PoolGradient(const ChannelwiseParams p, const Image* image, const In* dy, Out* dx) {
  const int index = GlobalThread() * kWidth;
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const int channels = p.channels.value();
  const unsigned own = index / channels;
  const int channel = index % channels;
  const int width = p.window.horizontal.input, height = p.window.vertical.input;
  Pack<float, kWidth> sums = {};
  ForEachWindowOver(
      p.window, own / width / height, own / width % height, own % width, [&](int, int pixel) {
        int count = 0;
        Pack<unsigned, kWidth> best = {};
        Pack<float, kWidth> most = {};
        ForEachTap<0>(p.window, pixel, [&](int, unsigned cell) {
          if constexpr (kMax) {
            const auto x = Pack<Image, kWidth>::Load(image + cell * channels + channel);
#pragma unroll
            for (int i = 0; i < kWidth; ++i) {
              if (count != 0 && (most[i] != most[i] || x[i] <= most[i])) continue;
              best[i] = cell;
              most[i] = x[i];
            }
          }
          ++count;
        });
        const auto slopes =
            Pack<In, kWidth>::Load(dy + pixel * channels + channel).template As<float>();
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          sums[i] += !kMax ? slopes[i] / static_cast<float>(count) : best[i] == own ? slopes[i] : 0;
        }
      });
  sums.template As<Out>().Store(dx + index);
}

// From planes to [pixels, channels, taps], with a thread for each element of that.
template <typename T>
__global__ void Im2Col(const ChannelwiseParams p, const T* planes, T* columns) {
  const int index = GlobalThread();
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const AxisParams &v = p.window.vertical, &h = p.window.horizontal;
  const auto [patch, tap] = p.multiplier.Divide(index);
  const auto [pixel, channel] = p.channels.Divide(patch);
  const auto [i, j] = h.taps.Divide(tap);
  const WindowParams::Corner corner = p.window.CornerOf(pixel);
  const int y = corner.y + i * v.dilation, x = corner.x + j * h.dilation;
  const unsigned cell = p.window.InputPixel(corner.image * p.channels.value() + channel, y, x);
  columns[index] = v.Contains(y) && h.Contains(x) ? planes[cell] : T();
}

// Its adjoint, with a thread for each cell of the planes.
__global__ void Col2Im(const ChannelwiseParams p, const float* columns, float* planes) {
  const int index = GlobalThread();
  AwaitPreviousKernel();
  if (index >= p.count) return;
  const int width = p.window.horizontal.input, height = p.window.vertical.input;
  const Divisor::Split plane = p.channels.Divide(index / width / height);
  float sum = 0;
  ForEachWindowOver(
      p.window, plane.quotient, index / width % height, index % width, [&](int tap, int pixel) {
        sum += columns[(pixel * p.channels.value() + plane.remainder) * p.multiplier.value() + tap];
      });
  planes[index] = sum;
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_WINDOW_CUH_
