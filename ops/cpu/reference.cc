// Convolution, matrix products and pooling as plain loops. They are what faster kernels are tested
// against, and they serve the dtypes and the empty inputs that those do not take.

#include "weir/ops/cpu/reference.h"

#include <cmath>
#include <limits>

#include "weir/core/dtype_set.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/product.h"
#include "weir/ops/window.h"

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
    const int64_t inputs = geometry_.in_channels / geometry_.groups;
    const int64_t outputs = geometry_.out_channels / geometry_.groups;
    std::ranges::fill(out, T{0});
    ForEachTap(geometry_, row, [&](int64_t tap, int64_t pixel) {
      for (int64_t c = 0; c < geometry_.in_channels; ++c) {
        const T x = args.input<T>(0)[pixel * geometry_.in_channels + c];
        const T* weights = args.input<T>(1) + (tap * inputs + c % inputs) * geometry_.out_channels;
        const int64_t first = c / inputs * outputs;
        for (int64_t k = first; k < first + outputs; ++k) out[k] += x * weights[k];
      }
    });
  }

  WindowGeometry geometry_;
};

// Each cell of the result gathers from the outputs whose windows covered it.
template <typename T>
class TransposedConvolution final : public RowKernel<T> {
 public:
  static constexpr bool kExists = std::floating_point<T>;

  TransposedConvolution(const Problem& problem, ThreadPool& pool)
      : RowKernel<T>(problem, pool,
                     problem.input(1).shape.num_elements() / problem.output(0).shape[3]),
        geometry_(GeometryOf(problem)) {}

 private:
  // The position at which `tap` is on `cell`, if there is one.
  static std::optional<int64_t> PositionOf(const Sweep& sweep, int64_t cell, int64_t tap) {
    const int64_t distance = cell - sweep.cell(0, tap);
    const int64_t position = distance / sweep.stride;
    if (distance < 0 || distance % sweep.stride != 0 || position >= sweep.output)
      return std::nullopt;
    return position;
  }

  void Compute(const KernelArgs& args, int64_t row, std::span<T> out) const override {
    const Sweep& height = geometry_.height;
    const Sweep& width = geometry_.width;
    const int64_t inputs = geometry_.in_channels / geometry_.groups;
    const int64_t outputs = geometry_.out_channels / geometry_.groups;
    std::ranges::fill(out, T{0});
    for (int64_t tap = 0; tap < height.size * width.size; ++tap) {
      const auto i = PositionOf(height, row / width.input % height.input, tap / width.size);
      const auto j = PositionOf(width, row % width.input, tap % width.size);
      if (!i || !j) continue;
      const int64_t pixel =
          (row / width.input / height.input * height.output + *i) * width.output + *j;
      const T* y = args.input<T>(2) + pixel * geometry_.out_channels;
      for (int64_t c = 0; c < geometry_.in_channels; ++c) {
        const T* weights = args.input<T>(1) + (tap * inputs + c % inputs) * geometry_.out_channels;
        const int64_t first = c / inputs * outputs;
        for (int64_t k = first; k < first + outputs; ++k) out[c] += y[k] * weights[k];
      }
    }
  }

  WindowGeometry geometry_;
};

// The offset of matrix `index` of a batch of products, in an operand whose own batch broadcasts to
// it.
int64_t MatrixOffset(const Shape& operand, const Shape& result, int64_t index) {
  int64_t offset = 0;
  int64_t stride = operand[operand.rank() - 1] * operand[operand.rank() - 2];
  for (int back = 3; back <= operand.rank(); ++back) {
    const int64_t size = result[result.rank() - back];
    if (operand[operand.rank() - back] != 1) offset += index % size * stride;
    stride *= operand[operand.rank() - back];
    index /= size;
  }
  return offset;
}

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

template <typename T, bool kAverage>
class Pooling final : public RowKernel<T> {
 public:
  static constexpr bool kExists =
      std::floating_point<T> || (!kAverage && kIntegers.contains(kDTypeOf<T>));

  Pooling(const Problem& problem, ThreadPool& pool) : Pooling(problem, pool, GeometryOf(problem)) {}

 private:
  Pooling(const Problem& problem, ThreadPool& pool, const WindowGeometry& geometry)
      : RowKernel<T>(problem, pool, geometry.height.size * geometry.width.size),
        geometry_(geometry) {}

  void Compute(const KernelArgs& args, int64_t row, std::span<T> out) const override {
    using Limits = std::numeric_limits<T>;
    constexpr T kLeast = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    std::ranges::fill(out, kAverage ? T{0} : kLeast);
    int64_t taps = 0;
    ForEachTap(geometry_, row, [&](int64_t, int64_t pixel) {
      const T* x = args.input<T>(0) + pixel * geometry_.in_channels;
      for (size_t c = 0; c < out.size(); ++c) {
        if constexpr (kAverage) {
          out[c] += x[c];
        } else if (x[c] > out[c] || std::isnan(x[c])) {
          out[c] = x[c];
        }
      }
      ++taps;
    });
    if constexpr (kAverage) {
      for (T& sum : out) sum /= static_cast<T>(taps);
    }
  }

  WindowGeometry geometry_;
};

template <typename T>
using MaxPooling = Pooling<T, false>;
template <typename T>
using AveragePooling = Pooling<T, true>;

template <template <typename> class Typed>
void OfferReference(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  VisitDType(problem.output(0).dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_arithmetic_v<T>) {
      if constexpr (Typed<T>::kExists) {
        candidates.push_back({"reference", [&]() -> Result<std::unique_ptr<Kernel>> {
                                return std::make_unique<Typed<T>>(problem, pool);
                              }});
      }
    }
  });
}

constexpr CpuKernels kKernels[] = {
    {"AvgPool", OfferReference<AveragePooling>},
    {"AvgPool3D", OfferReference<AveragePooling>},
    {"BatchMatMul", OfferReference<Product>},
    {"BatchMatMulV2", OfferReference<Product>},
    {"Conv2D", OfferReference<Convolution>},
    {"Conv2DBackpropInput", OfferReference<TransposedConvolution>},
    {"Conv3D", OfferReference<Convolution>},
    {"DepthwiseConv2dNative", OfferReference<Convolution>},
    {"MatMul", OfferReference<Product>},
    {"MaxPool", OfferReference<MaxPooling>},
    {"MaxPool3D", OfferReference<MaxPooling>},
    {"MaxPoolV2", OfferReference<MaxPooling>},
};

}  // namespace

std::unique_ptr<Kernel> ReferenceMaxPool(const Problem& problem, ThreadPool& pool) {
  return std::make_unique<MaxPooling<float>>(problem, pool);
}

}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> ReferenceKernels() { return cpu::kKernels; }

}  // namespace weir
