// Convolution, pooling, their gradients and matrix products as plain loops. They are what faster
// kernels are tested against, and they serve the dtypes and the empty inputs that those do not
// take.

#include "weir/ops/cpu/conv/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "weir/core/dtype_table.h"
#include "weir/ops/cpu/conv/tiled_kernel.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/geometry/window_signature.h"

namespace weir::cpu {
namespace {

// Calls visit(tap, pixel) for each tap of the window at output pixel `at` that is not on padding.
// Taps and pixels are numbered in row-major order, and pixels across the whole batch.
template <typename Visit>
void ForEachTap(const WindowGeometry& geometry, int64_t at, const Visit& visit) {
  const Sweep& depth = geometry.depth;
  const Sweep& height = geometry.height;
  const Sweep& width = geometry.width;
  const int64_t image = at / width.output / height.output / depth.output;
  const int64_t plane = at / width.output / height.output % depth.output;
  const int64_t row = at / width.output % height.output;
  const int64_t column = at % width.output;
  for (int64_t d = depth.first_tap(plane); d < depth.end_tap(plane); ++d) {
    for (int64_t i = height.first_tap(row); i < height.end_tap(row); ++i) {
      const int64_t line =
          (image * depth.input + depth.cell(plane, d)) * height.input + height.cell(row, i);
      for (int64_t j = width.first_tap(column); j < width.end_tap(column); ++j) {
        visit((d * height.size + i) * width.size + j, line * width.input + width.cell(column, j));
      }
    }
  }
}

// Calls visit(cell, weight, channel) for each product that a convolution adds to a channel of
// output pixel `at`. The first two are positions in the images and in the filter.
template <typename Visit>
void ForEachProduct(const WindowGeometry& geometry, int64_t at, const Visit& visit) {
  const int64_t inputs = geometry.in_channels / geometry.groups;
  const int64_t outputs = geometry.out_channels / geometry.groups;
  ForEachTap(geometry, at, [&](int64_t tap, int64_t pixel) {
    for (int64_t c = 0; c < geometry.in_channels; ++c) {
      const int64_t weights = (tap * inputs + c % inputs) * geometry.out_channels;
      const int64_t first = c / inputs * outputs;
      for (int64_t k = first; k < first + outputs; ++k) {
        visit(pixel * geometry.in_channels + c, weights + k, k);
      }
    }
  });
}

// Computes the output a row at a time, where a row is all of its last axis.
template <typename T>
class RowKernel : public Kernel {
 public:
  RowKernel(const Problem& problem, ThreadPool& pool, int64_t terms)
      : pool_(pool), columns_(problem.output(0).shape.sizes().back()) {
    const int64_t rows = problem.output(0).shape.num_elements() / columns_;
    split_ =
        SplitByBytes(pool, rows, std::min(terms, kGrainBytes) * std::min(columns_, kGrainBytes));
  }

  Status Run(const KernelArgs& args) const final {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        Compute(args, row, {args.output<T>(0) + row * columns_, static_cast<size_t>(columns_)});
      }
    });
    return {};
  }

 private:
  virtual void Compute(const KernelArgs& args, int64_t row, std::span<T> out) const = 0;

  ThreadPool& pool_;
  int64_t columns_;
  WorkSplit split_;
};

template <typename T>
class Convolution final : public RowKernel<T> {
 public:
  static constexpr bool kExists = std::floating_point<T>;

  Convolution(const Problem& problem, ThreadPool& pool)
      : RowKernel<T>(
            problem, pool,
            problem.input(1).shape.num_elements() / problem.output(0).shape.sizes().back()),
        geometry_(GeometryOf(problem)) {}

 private:
  void Compute(const KernelArgs& args, int64_t row, std::span<T> out) const override {
    std::ranges::fill(out, T{0});
    ForEachProduct(geometry_, row, [&](int64_t cell, int64_t weight, int64_t channel) {
      out[channel] += args.input<T>(0)[cell] * args.input<T>(1)[weight];
    });
  }

  WindowGeometry geometry_;
};

// Clears the output, and then lets each window add its share. The output has a part for each image,
// unless it is a filter.
template <typename T>
class WindowSum : public Kernel {
 public:
  static constexpr bool kExists = std::floating_point<T>;

  WindowSum(const Problem& problem, ThreadPool& pool)
      : geometry_(GeometryOf(problem)),
        pool_(pool),
        parts_(problem.params<Window>().signature->output == Role::kFilter ? 1 : geometry_.batch),
        part_size_(problem.output(0).shape.num_elements() / parts_),
        split_(SplitByBytes(pool, parts_, part_size_ * sizeof(T))) {
    const WindowSignature& signature = *problem.params<Window>().signature;
    if (const std::optional<int> maxima = signature.Find(Role::kMaxima)) {
      needs_.unread_inputs = {*maxima};
    }
  }

  Status Run(const KernelArgs& args) const final {
    const int64_t windows = geometry_.batch / parts_ * geometry_.out_pixels();
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      T* out = args.output<T>(0);
      std::fill(out + begin * part_size_, out + end * part_size_, T{0});
      for (int64_t at = begin * windows; at < end * windows; ++at) Add(args, at, out);
    });
    return {};
  }

 protected:
  const WindowGeometry geometry_;

 private:
  virtual void Add(const KernelArgs& args, int64_t at, T* out) const = 0;

  ThreadPool& pool_;
  int64_t parts_;
  int64_t part_size_;
  WorkSplit split_;
};

// The gradient of a convolution's image or of its filter.
template <typename T, Role kOf>
class ConvolutionGradient final : public WindowSum<T> {
 public:
  using WindowSum<T>::WindowSum;

 private:
  void Add(const KernelArgs& args, int64_t at, T* out) const override {
    const T* dy = args.input<T>(2) + at * this->geometry_.out_channels;
    ForEachProduct(this->geometry_, at, [&](int64_t cell, int64_t weight, int64_t channel) {
      if constexpr (kOf == Role::kImage) {
        out[cell] += dy[channel] * args.input<T>(1)[weight];
      } else {
        out[weight] += dy[channel] * args.input<T>(0)[cell];
      }
    });
  }
};

template <typename T>
using ImageGradient = ConvolutionGradient<T, Role::kImage>;
template <typename T>
using FilterGradient = ConvolutionGradient<T, Role::kFilter>;

template <typename T>
class Product final : public RowKernel<T> {
 public:
  static constexpr bool kExists = std::is_signed_v<T> && sizeof(T) >= 4;

  Product(const Problem& problem, ThreadPool& pool)
      : RowKernel<T>(problem, pool, ProductOf(problem).depth),
        product_(ProductOf(problem)),
        shapes_{problem.input(0).shape, problem.input(1).shape, problem.output(0).shape} {}

 private:
  void Compute(const KernelArgs& args, int64_t row, std::span<T> out) const override {
    using Wrapping = std::conditional_t<std::integral<T>, uint64_t, T>;
    const auto& [rows, depth, columns, a_strides, b_strides] = product_;
    const T* a = args.input<T>(0) + MatrixOffset(shapes_[0], shapes_[2], row / rows);
    const T* b = args.input<T>(1) + MatrixOffset(shapes_[1], shapes_[2], row / rows);
    std::ranges::fill(out, T{0});
    for (int64_t k = 0; k < depth; ++k) {
      const auto factor = static_cast<Wrapping>(a[row % rows * a_strides[0] + k * a_strides[1]]);
      for (int64_t j = 0; j < columns; ++j) {
        out[j] = static_cast<T>(out[j] + factor * b[k * b_strides[0] + j * b_strides[1]]);
      }
    }
  }

  ProductGeometry product_;
  std::array<Shape, 3> shapes_;  // Of the factors and of the result.
};

template <typename T>
class PoolingKernel : public RowKernel<T> {
 public:
  PoolingKernel(const Problem& problem, ThreadPool& pool)
      : RowKernel<T>(problem, pool, GeometryOf(problem).taps()), geometry_(GeometryOf(problem)) {}

 protected:
  const WindowGeometry geometry_;
};

template <typename T>
class MaxPooling final : public PoolingKernel<T> {
 public:
  static constexpr bool kExists = std::floating_point<T> || kIntegers.contains(kDTypeOf<T>);

  using PoolingKernel<T>::PoolingKernel;

 private:
  void Compute(const KernelArgs& args, int64_t row, std::span<T> out) const override {
    using Limits = std::numeric_limits<T>;
    std::ranges::fill(out, Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
    ForEachTap(this->geometry_, row, [&](int64_t, int64_t pixel) {
      const T* x = args.input<T>(0) + pixel * out.size();
      for (size_t c = 0; c < out.size(); ++c) {
        if (x[c] > out[c] || std::isnan(x[c])) out[c] = x[c];
      }
    });
  }
};

// Its sums are float64, so they do not drift however large the window is.
template <typename T>
class AveragePooling final : public PoolingKernel<T> {
 public:
  static constexpr bool kExists = std::floating_point<T>;

  using PoolingKernel<T>::PoolingKernel;

 private:
  void Compute(const KernelArgs& args, int64_t row, std::span<T> out) const override {
    constexpr size_t kMostChannels = 256;
    for (size_t first = 0; first < out.size(); first += kMostChannels) {
      const size_t channels = std::min(kMostChannels, out.size() - first);
      std::array<double, kMostChannels> sums{};
      double taps = 0;
      ForEachTap(this->geometry_, row, [&](int64_t, int64_t pixel) {
        const T* x = args.input<T>(0) + pixel * out.size() + first;
#pragma omp simd
        for (size_t c = 0; c < channels; ++c) sums[c] += x[c];
        ++taps;
      });
      for (size_t c = 0; c < channels; ++c) out[first + c] = static_cast<T>(sums[c] / taps);
    }
  }
};

template <typename T>
class AveragePoolingGradient final : public WindowSum<T> {
 public:
  using WindowSum<T>::WindowSum;

 private:
  void Add(const KernelArgs& args, int64_t at, T* out) const override {
    const int64_t channels = this->geometry_.in_channels;
    const T* dy = args.input<T>(1) + at * channels;
    T taps = 0;
    ForEachTap(this->geometry_, at, [&](int64_t, int64_t) { ++taps; });
    ForEachTap(this->geometry_, at, [&](int64_t, int64_t pixel) {
      for (int64_t c = 0; c < channels; ++c) out[pixel * channels + c] += dy[c] / taps;
    });
  }
};

// Passes a gradient from each window to its first maximum, or from there to the window. NaN counts
// as the largest of all.
template <typename T, Role kTo>
class MaxPoolingRoute final : public WindowSum<T> {
 public:
  using WindowSum<T>::WindowSum;

 private:
  void Add(const KernelArgs& args, int64_t at, T* out) const override {
    const int64_t channels = this->geometry_.in_channels;
    const T* x = args.input<T>(0);
    for (int64_t c = 0; c < channels; ++c) {
      int64_t best = -1;
      ForEachTap(this->geometry_, at, [&](int64_t, int64_t pixel) {
        const int64_t cell = pixel * channels + c;
        if (best < 0 || !(std::isnan(x[best]) || x[cell] <= x[best])) best = cell;
      });
      if (best < 0) continue;  // The image is empty, and the window is all padding.
      const int64_t own = at * channels + c;
      out[kTo == Role::kImage ? best : own] += args.input<T>(2)[kTo == Role::kImage ? own : best];
    }
  }
};

template <typename T>
using ToMaxima = MaxPoolingRoute<T, Role::kImage>;
template <typename T>
using FromMaxima = MaxPoolingRoute<T, Role::kResult>;

template <template <typename> class Typed>
void OfferReference(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  std::ignore =
      VisitDType<kArithmetic>(problem.output(0).dtype, [&]<typename T>(std::type_identity<T>) {
        if constexpr (Typed<T>::kExists) {
          const auto prepare = [&]() -> Result<std::unique_ptr<Kernel>> {
            return std::make_unique<Typed<T>>(problem, pool);
          };
          candidates.push_back({.name = "reference", .prepare = prepare, .cost = Cost::kReference});
        }
      });
}

// oneDNN keeps one running sum in float32 for a whole window.
void OfferVolumeAverage(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  constexpr int64_t kMostNarrowTerms = 1024;
  OfferReference<AveragePooling>(problem, pool, candidates);
  if (GeometryOf(problem).taps() > kMostNarrowTerms) candidates.back().cost = Cost::kSuited;
}

constexpr CpuKernels kKernels[] = {
    {"AvgPool", OfferReference<AveragePooling>},
    {"AvgPool3D", OfferVolumeAverage},
    {"AvgPool3DGrad", OfferReference<AveragePoolingGradient>},
    {"AvgPoolGrad", OfferReference<AveragePoolingGradient>},
    {"BatchMatMul", OfferReference<Product>},
    {"BatchMatMulV2", OfferReference<Product>},
    {"Conv2D", OfferReference<Convolution>},
    {"Conv2DBackpropFilter", OfferReference<FilterGradient>},
    {"Conv2DBackpropInput", OfferReference<ImageGradient>},
    {"Conv3D", OfferReference<Convolution>},
    {"Conv3DBackpropFilterV2", OfferReference<FilterGradient>},
    {"Conv3DBackpropInputV2", OfferReference<ImageGradient>},
    {"DepthwiseConv2dNative", OfferReference<Convolution>},
    {"DepthwiseConv2dNativeBackpropFilter", OfferReference<FilterGradient>},
    {"DepthwiseConv2dNativeBackpropInput", OfferReference<ImageGradient>},
    {"MatMul", OfferReference<Product>},
    {"MaxPool", OfferReference<MaxPooling>},
    {"MaxPool3D", OfferReference<MaxPooling>},
    {"MaxPool3DGrad", OfferReference<ToMaxima>},
    {"MaxPool3DGradGrad", OfferReference<FromMaxima>},
    {"MaxPoolGrad", OfferReference<ToMaxima>},
    {"MaxPoolGradGrad", OfferReference<FromMaxima>},
    {"MaxPoolGradGradV2", OfferReference<FromMaxima>},
    {"MaxPoolGradV2", OfferReference<ToMaxima>},
    {"MaxPoolV2", OfferReference<MaxPooling>},
};

}  // namespace

std::unique_ptr<Kernel> ReferenceMaxPool(const Problem& problem, ThreadPool& pool) {
  return std::make_unique<MaxPooling<float>>(problem, pool);
}

std::span<const CpuKernels> ReferenceKernels() { return kKernels; }

}  // namespace weir::cpu
