#include "weir/ops/image.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {
namespace {

// A kernel that calls compute(args, line) for each row of each image of the output.
template <typename Compute>
std::unique_ptr<Kernel> ByLines(const Problem& problem, ThreadPool& pool, Compute compute) {
  const auto& [dtype, shape, constant] = problem.output(0);
  const WorkSplit split =
      SplitByBytes(pool, shape[0] * shape[1], 4 * shape[2] * shape[3] * SizeOf(dtype));
  return KernelOf([split, &pool, compute = std::move(compute)](const KernelArgs& args) {
    split.Run(pool, [&](int, int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) compute(args, line);
    });
    return Status();
  });
}

// Where a cell of a resized image comes from along one axis.
struct Source {
  int64_t before;
  int64_t after;
  float weight_after;
  int64_t nearest;
};

// The arithmetic is in float, as TensorFlow's is, so that the two round to the same cells.
std::vector<Source> SourcesOf(const Problem& problem, int axis) {
  const ResizeAlignment alignment = problem.params<ResizeOptions>().alignment;
  int64_t in = problem.input(0).shape[axis], out = problem.output(0).shape[axis];
  if (problem.op() == "ResizeBilinearGrad") std::swap(in, out);
  const bool corners = alignment == ResizeAlignment::kCorners;
  const int64_t inset = corners && out > 1 ? 1 : 0;
  const float scale = static_cast<float>(in - inset) / static_cast<float>(out - inset);
  const float centre = alignment == ResizeAlignment::kHalfPixel ? 0.5F : 0;
  const auto cell = [&](float at) {
    return std::clamp<int64_t>(static_cast<int64_t>(at), 0, in - 1);
  };
  std::vector<Source> sources(out);
  for (int64_t i = 0; i < out; ++i) {
    const float scaled = (static_cast<float>(i) + centre) * scale;
    const float at = scaled - centre;
    sources[i] = {cell(std::floor(at)), cell(std::ceil(at)), at - std::floor(at),
                  cell(corners ? std::round(scaled) : scaled)};
  }
  return sources;
}

// TensorFlow's formula, whose difference turns an infinity into NaN.
float Between(float a, float b, float weight) { return a + (b - a) * weight; }

float BetweenInfinities(float a, float b, float weight) {
  const float usual = Between(a, b, weight);
  return !std::isnan(usual) ? usual : weight == 0 ? a : a * (1 - weight) + b * weight;
}

// Writes a line of the resized image, and says whether it has a NaN.
template <auto kBetween>
bool Interpolate(const float* top, const float* bottom, float weight_bottom,
                 std::span<const Source> columns, int64_t channels, float* out) {
  int has_nan = 0;
  for (const Source& column : columns) {
    const int64_t left = column.before * channels;
    const int64_t right = column.after * channels;
#pragma omp simd reduction(| : has_nan)
    for (int64_t c = 0; c < channels; ++c) {
      const float upper = kBetween(top[left + c], top[right + c], column.weight_after);
      const float lower = kBetween(bottom[left + c], bottom[right + c], column.weight_after);
      out[c] = kBetween(upper, lower, weight_bottom);
      has_nan |= std::isnan(out[c]);
    }
    out += channels;
  }
  return has_nan != 0;
}

std::unique_ptr<Kernel> MakeBilinear(const Problem& problem, ThreadPool& pool) {
  const auto compute = [in = problem.input(0).shape, rows = SourcesOf(problem, 1),
                        columns = SourcesOf(problem, 2)](const KernelArgs& args, int64_t line) {
    const int64_t channels = in[3];
    const Source& row = rows[line % rows.size()];
    const float* image = args.input<float>(0) + line / std::ssize(rows) * in[1] * in[2] * channels;
    const float* top = image + row.before * in[2] * channels;
    const float* bottom = image + row.after * in[2] * channels;
    float* out = args.output<float>(0) + line * std::ssize(columns) * channels;
    if (Interpolate<Between>(top, bottom, row.weight_after, columns, channels, out)) {
      Interpolate<BetweenInfinities>(top, bottom, row.weight_after, columns, channels, out);
    }
  };
  return ByLines(problem, pool, compute);
}

// Adds `weight` times a row of the resized image into a row of the original.
void AddRow(const float* from, float weight, std::span<const Source> columns, int64_t channels,
            float* to) {
  for (const Source& column : columns) {
    const float right = weight * column.weight_after, left = weight - right;
    for (int64_t c = 0; c < channels; ++c) to[column.before * channels + c] += left * from[c];
    for (int64_t c = 0; c < channels; ++c) to[column.after * channels + c] += right * from[c];
    from += channels;
  }
}

// Each line of the original collects from the rows that read it, so no two threads write to one.
std::unique_ptr<Kernel> MakeBilinearGrad(const Problem& problem, ThreadPool& pool) {
  const auto compute = [out = problem.output(0).shape, rows = SourcesOf(problem, 1),
                        columns = SourcesOf(problem, 2)](const KernelArgs& args, int64_t line) {
    const int64_t own = line % out[1], channels = out[3];
    float* to = args.output<float>(0) + line * out[2] * channels;
    std::fill_n(to, out[2] * channels, 0.0F);
    auto row = std::ranges::lower_bound(rows, own, {}, &Source::after);
    for (; row != rows.end() && row->before <= own; ++row) {
      const int64_t from = line / out[1] * std::ssize(rows) + (row - rows.begin());
      const float weight = (row->before == own ? 1 - row->weight_after : 0) +
                           (row->after == own ? row->weight_after : 0);
      AddRow(args.input<float>(0) + from * std::ssize(columns) * channels, weight, columns,
             channels, to);
    }
  };
  return ByLines(problem, pool, compute);
}

std::unique_ptr<Kernel> MakeNearest(const Problem& problem, ThreadPool& pool) {
  const auto& [dtype, in, constant] = problem.input(0);
  const auto compute = [in, cell_bytes = in[3] * SizeOf(dtype), rows = SourcesOf(problem, 1),
                        columns = SourcesOf(problem, 2)](const KernelArgs& args, int64_t line) {
    const int64_t from =
        (line / std::ssize(rows) * in[1] + rows[line % rows.size()].nearest) * in[2];
    int64_t to = line * std::ssize(columns);
    for (const Source& column : columns) {
      std::memcpy(At(args.outputs[0], to++, cell_bytes),
                  At(args.inputs[0], from + column.nearest, cell_bytes), cell_bytes);
    }
  };
  return ByLines(problem, pool, compute);
}

std::unique_ptr<Kernel> MakeNorm(const Problem& problem, ThreadPool& pool) {
  const auto compute = [shape = problem.input(0).shape,
                        options = problem.params<LocalResponseNormOptions>()](
                           const KernelArgs& args, int64_t line) {
    const int64_t channels = shape[3];
    const int64_t radius = std::min(options.radius, channels);
    for (int64_t cell = line * shape[2]; cell < (line + 1) * shape[2]; ++cell) {
      const float* x = args.input<float>(0) + cell * channels;
      for (int64_t c = 0; c < channels; ++c) {
        float squares = 0;
        for (int64_t k = std::max<int64_t>(c - radius, 0); k < std::min(c + radius + 1, channels);
             ++k) {
          squares += x[k] * x[k];
        }
        args.output<float>(0)[cell * channels + c] =
            x[c] * std::pow(options.bias + options.alpha * squares, -options.beta);
      }
    }
  };
  return ByLines(problem, pool, compute);
}

std::unique_ptr<Kernel> MakePatches(const Problem& problem, ThreadPool& pool) {
  const WindowGeometry geometry = GeometryOf(problem);
  const auto compute = [height = geometry.height, width = geometry.width,
                        cell_bytes = geometry.in_channels * SizeOf(problem.input(0).dtype)](
                           const KernelArgs& args, int64_t line) {
    const int64_t taps = height.size * width.size;
    for (int64_t k = 0; k < width.output * taps; ++k) {
      const int64_t row = height.cell(line % height.output, k % taps / width.size);
      const int64_t column = width.cell(k / taps, k % width.size);
      void* to = At(args.outputs[0], line * width.output * taps + k, cell_bytes);
      if (row < 0 || row >= height.input || column < 0 || column >= width.input) {
        std::memset(to, 0, cell_bytes);
      } else {
        const int64_t cell = (line / height.output * height.input + row) * width.input + column;
        std::memcpy(to, At(args.inputs[0], cell, cell_bytes), cell_bytes);
      }
    }
  };
  return ByLines(problem, pool, compute);
}

constexpr CpuKernels kImageRows[] = {
    AnyDType("ExtractImagePatches", OfferMade<MakePatches>),
    {"LRN", OfferMade<MakeNorm>},
    {"ResizeBilinear", OfferMade<MakeBilinear>},
    {"ResizeBilinearGrad", OfferMade<MakeBilinearGrad>},
    AnyDType("ResizeNearestNeighbor", OfferMade<MakeNearest>),
};

}  // namespace

std::span<const CpuKernels> ImageKernels() { return kImageRows; }

}  // namespace weir::cpu
