// Resizing images, with a thread for each element of the output. No product is fused with a sum, so
// the cells and the bits are the CPU's.
#ifndef WEIR_OPS_CUDA_KERNELS_RESIZE_CUH_
#define WEIR_OPS_CUDA_KERNELS_RESIZE_CUH_

#include "weir/ops/cuda/kernels/element.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/resize_params.h"

namespace weir::cuda {

// Where a cell of a resized image comes from along one axis.
struct Source {
  Source(const ResizedAxis& axis, int i) {
    const auto cell = [&](float at) {
      return max(0, min(static_cast<int>(at), axis.original - 1));
    };
    const float scaled = __fmul_rn(static_cast<float>(i) + axis.centre, axis.scale);
    const float at = scaled - axis.centre;
    before = cell(floorf(at));
    after = cell(ceilf(at));
    weight_after = at - floorf(at);
    nearest = cell(axis.corners ? roundf(scaled) : scaled);
  }

  int before;
  int after;
  float weight_after;
  int nearest;
};

struct ImageElement {
  ImageElement(const ResizingParams& p, int at) {
    const Divisor::Split cell = p.channels.Divide(at);
    const Divisor::Split line = p.width.Divide(cell.quotient);
    const Divisor::Split batch = p.height.Divide(line.quotient);
    image = batch.quotient;
    y = batch.remainder;
    x = line.remainder;
    channel = cell.remainder;
  }

  // The place of this image and channel at another cell, in a batch of another size.
  int At(const ResizingParams& p, int row, int height, int column, int width) const {
    return ((image * height + row) * width + column) * p.channels.value() + channel;
  }

  int image;
  int y;
  int x;
  int channel;
};

template <typename From, typename To>
__global__ void ResizeNearest(const ResizingParams p, const From* x, To* y) {
  AwaitPreviousKernel();
  if (GlobalThread() >= p.count) return;
  const ImageElement own(p, GlobalThread());
  const int from = own.At(p, Source(p.vertical, own.y).nearest, p.vertical.original,
                          Source(p.horizontal, own.x).nearest, p.horizontal.original);
  y[GlobalThread()] = Convert<To>(x[from]);
}

// TensorFlow's formula, unless its difference turns an infinity into NaN.
inline float Between(float a, float b, float weight) {
  const float usual = a + __fmul_rn(b - a, weight);
  return usual == usual ? usual : weight == 0 ? a : __fmul_rn(a, 1 - weight) + __fmul_rn(b, weight);
}

template <typename From, typename To>
__global__ void ResizeBilinear(const ResizingParams p, const From* x, To* y) {
  AwaitPreviousKernel();
  if (GlobalThread() >= p.count) return;
  const ImageElement own(p, GlobalThread());
  const Source rows(p.vertical, own.y), columns(p.horizontal, own.x);
  const auto along = [&](int row) {
    const auto at = [&](int column) {
      return Convert<float>(x[own.At(p, row, p.vertical.original, column, p.horizontal.original)]);
    };
    return Between(at(columns.before), at(columns.after), columns.weight_after);
  };
  y[GlobalThread()] =
      Convert<To>(Between(along(rows.before), along(rows.after), rows.weight_after));
}

// The first resized cell that reads the original's `cell` or a later one.
inline int FirstReader(const ResizedAxis& axis, int cell) {
  int low = 0;
  for (int high = axis.resized; low < high;) {
    const int middle = low + (high - low) / 2;
    if (Source(axis, middle).after < cell) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Each element of the original collects from the cells that read it, so none needs an atomic.
template <typename From, typename To>
__global__ void ResizeBilinearGrad(const ResizingParams p, const From* dy, To* dx) {
  AwaitPreviousKernel();
  if (GlobalThread() >= p.count) return;
  const ImageElement own(p, GlobalThread());
  const int first_column = FirstReader(p.horizontal, own.x);
  float sum = 0;
  for (int i = FirstReader(p.vertical, own.y); i < p.vertical.resized; ++i) {
    const Source row(p.vertical, i);
    if (row.before > own.y) break;
    const float weight = (row.before == own.y ? 1 - row.weight_after : 0) +
                         (row.after == own.y ? row.weight_after : 0);
    for (int j = first_column; j < p.horizontal.resized; ++j) {
      const Source column(p.horizontal, j);
      if (column.before > own.x) break;
      const float term =
          Convert<float>(dy[own.At(p, i, p.vertical.resized, j, p.horizontal.resized)]);
      const float right = __fmul_rn(weight, column.weight_after);
      if (column.before == own.x) sum += __fmul_rn(weight - right, term);
      if (column.after == own.x) sum += __fmul_rn(right, term);
    }
  }
  dx[GlobalThread()] = Convert<To>(sum);
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_RESIZE_CUH_
