// Convolution of images and its two gradients, each as a product that reads its windows in place.

#include <algorithm>
#include <numeric>

#include "weir/ops/cpu/conv/tiled_kernel.h"
#include "weir/ops/cpu/conv/windows.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

// A kernel whose threads each take some lines of the results, a band of windows at a time.
class BandKernel : public TiledKernel {
 protected:
  BandKernel(const Problem& problem, ThreadPool& pool)
      : TiledKernel(problem, pool),
        windows_(geometry_, kBandPixels),
        outputs_(geometry_.out_channels),
        split_(Split(geometry_.batch * geometry_.height.output,
                     geometry_.width.output * windows_.columns() * outputs_)),
        copy_(Reserve(windows_.copy_size(), split_.parts())) {}

  // Calls visit(part, windows, pixel, is_first) for each band, which starts at `pixel` of the batch
  // and may be the first of its part of the split.
  void ForEachBand(const KernelArgs& args, const auto& visit) const {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      const int64_t first = begin * geometry_.width.output;
      for (Stretch left{first, end * geometry_.width.output}; left.size() > 0;) {
        const Indexed windows = windows_.Read(args.input<float>(0), left, copy_.In(args, part));
        visit(part, windows, left.begin, left.begin == first);
        left.begin += std::ssize(windows.rows);
      }
    });
  }

  const IndexedWindows windows_;
  const int64_t outputs_;
  const WorkSplit split_;

 private:
  // A panel with this many rows takes half of the first-level cache.
  static constexpr int64_t kBandPixels = 256;

  Buffer copy_;
};

// result = windows * filter. Each band gets its epilogue while it is in the cache.
class TiledConvolution final : public BandKernel {
 public:
  TiledConvolution(const Problem& problem, ThreadPool& pool)
      : BandKernel(problem, pool),
        filter_(Reserve(loops_.PackedSize(windows_.columns(), outputs_))) {}

  Status Run(const KernelArgs& args) const override {
    const Panels filter = loops_.PanelsAt(filter_.In(args), windows_.columns(), outputs_);
    loops_.pack({args.input<float>(1), outputs_}, windows_.columns(), filter);
    ForEachBand(args, [&](int, const Indexed& windows, int64_t pixel, bool) {
      const int64_t first = pixel * outputs_;
      loops_.multiply(windows, filter, {.bias = Bias(args)},
                      {args.output<float>(0) + first, outputs_});
      Finish(args, first, std::ssize(windows.rows) * outputs_);
    });
    return {};
  }

 private:
  Buffer filter_;
};

// d_filter = transpose(windows) * dy. Each thread sums over its own bands, the first in the output.
class TiledFilterGradient final : public BandKernel {
 public:
  TiledFilterGradient(const Problem& problem, ThreadPool& pool)
      : BandKernel(problem, pool),
        size_(windows_.columns() * outputs_),
        dy_(Reserve(loops_.PackedSize(windows_.most_rows(), outputs_), split_.parts())),
        sums_(Reserve(size_, split_.parts() - 1)) {}

  Status Run(const KernelArgs& args) const override {
    float* total = args.output<float>(0);
    ForEachBand(args, [&](int part, const Indexed& windows, int64_t pixel, bool is_first) {
      float* sums = part == 0 ? total : sums_.In(args, part - 1);
      const int64_t rows = std::ssize(windows.rows);
      const Panels dy = loops_.PanelsAt(dy_.In(args, part), rows, outputs_);
      loops_.pack({args.input<float>(2) + pixel * outputs_, outputs_}, rows, dy);
      loops_.multiply({windows.data, windows.columns, windows.rows}, dy,
                      {.term = {is_first ? nullptr : sums, outputs_}}, {sums, outputs_});
    });
    loops_.add({sums_.In(args), sums_.stride}, split_.parts() - 1, size_, {total, 0});
    return {};
  }

 private:
  int64_t size_;
  Buffer dy_;
  Buffer sums_;
};

// Makes the same line of a few images at a time. Down the height it gathers: one product sums over
// the lines of dy that reach this one, and gives each position's share for each tap across. Along
// the width it scatters, by adding those shares to their cells. So no multiplication is spent on
// padding or on the gaps of a stride, and few channels still fill the vectors.
class TiledImageGradient final : public TiledKernel {
 public:
  TiledImageGradient(const Problem& problem, ThreadPool& pool)
      : TiledKernel(problem, pool),
        shares_per_row_(geometry_.width.size * geometry_.in_channels),
        images_(std::clamp<int64_t>(kTiledConvolutionRows / geometry_.width.output, 1,
                                    geometry_.batch)),
        rows_(OffsetsOf({{images_, geometry_.out_pixels() * geometry_.out_channels},
                         {geometry_.width.output, geometry_.out_channels}})),
        taps_(geometry_.height.size) {
    const Sweep& height = geometry_.height;
    std::iota(taps_.begin(), taps_.end(), 0);
    std::ranges::stable_sort(taps_, {},
                             [&](int64_t tap) { return tap * height.dilation % height.stride; });
    for (int64_t y = 0; y < height.input; ++y) lines_.push_back(LineAt(y));
    for (int64_t x = 0; x < geometry_.width.output; ++x) AddRunsOf(x);

    const int64_t depth = height.size * geometry_.out_channels;
    split_ = Split((geometry_.batch + images_ - 1) / images_ * height.input,
                   std::ssize(rows_) * depth * shares_per_row_);
    filter_ = Reserve(loops_.PackedSize(depth, shares_per_row_));
    shares_ = Reserve(loops_.PackedSize(std::ssize(rows_), shares_per_row_), split_.parts());
    needs_.unread_inputs = {0};
  }

  Status Run(const KernelArgs& args) const override {
    const int64_t outputs = geometry_.out_channels;
    for (int64_t i = 0; i < std::ssize(taps_); ++i) {
      loops_.pack({args.input<float>(1) + taps_[i] * shares_per_row_ * outputs, 1, outputs},
                  outputs, FilterFrom(args, i));
    }
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        Compute(args, shares_.In(args, part), item / geometry_.height.input * images_,
                item % geometry_.height.input);
      }
    });
    return {};
  }

 private:
  // Enough rows to pay for bringing a panel into the first-level cache.
  static constexpr int64_t kTiledConvolutionRows = 48;

  // The taps that reach one line. They are neighbours in `taps_`, which is sorted to that end.
  struct Line {
    int64_t first_tap = 0;
    std::vector<int32_t> columns;  // In an image of dy: the channels of a line, for each tap.
  };

  // Shares of one position that go to neighbouring cells.
  struct Shares {
    int64_t position;
    int64_t first;
    int64_t first_cell;
    int64_t count;
  };

  Line LineAt(int64_t y) const {
    const Sweep& height = geometry_.height;
    Line line;
    for (int64_t i = 0; i < std::ssize(taps_); ++i) {
      const int64_t distance = y - height.cell(0, taps_[i]);
      const int64_t position = distance / height.stride;
      if (distance < 0 || distance % height.stride != 0 || position >= height.output) continue;
      if (line.columns.empty()) line.first_tap = i;
      const int64_t first = position * geometry_.width.output * geometry_.out_channels;
      for (int64_t k = 0; k < geometry_.out_channels; ++k) {
        line.columns.push_back(static_cast<int32_t>(first + k));
      }
    }
    return line;
  }

  void AddRunsOf(int64_t x) {
    const Sweep& width = geometry_.width;
    const int64_t channels = geometry_.in_channels;
    const int64_t taps = width.dilation == 1 ? width.end_tap(x) - width.first_tap(x) : 1;
    for (int64_t tap = width.first_tap(x); tap < width.end_tap(x); tap += taps) {
      runs_.push_back({x, tap * channels, width.cell(x, tap) * channels, taps * channels});
    }
  }

  // The packed filter, from the rows of taps_[first] on.
  Panels FilterFrom(const KernelArgs& args, int64_t first) const {
    const int64_t outputs = geometry_.out_channels;
    return loops_.PanelsAt(filter_.In(args) + first * outputs * loops_.panel_width,
                           std::ssize(taps_) * outputs, shares_per_row_);
  }

  void Compute(const KernelArgs& args, float* shares, int64_t first_image, int64_t y) const {
    const int64_t images = std::min(images_, geometry_.batch - first_image);
    const int64_t positions = geometry_.width.output;
    const int64_t length = geometry_.width.input * geometry_.in_channels;
    const int64_t image_size = geometry_.height.input * length;
    float* cells = args.output<float>(0) + first_image * image_size + y * length;
    for (int64_t i = 0; i < images; ++i) std::fill_n(cells + i * image_size, length, 0.0F);
    const Line& line = lines_[y];
    if (line.columns.empty()) return;

    const float* dy =
        args.input<float>(2) + first_image * geometry_.out_pixels() * geometry_.out_channels;
    const int64_t stride = loops_.PackedSize(1, shares_per_row_);
    loops_.multiply({dy, std::span(rows_).first(images * positions), line.columns},
                    FilterFrom(args, line.first_tap), {}, {shares, stride});
    for (const Shares& run : runs_) {
      loops_.add({shares + run.position * stride + run.first, positions * stride}, images,
                 run.count, {cells + run.first_cell, image_size});
    }
  }

  int64_t shares_per_row_;
  int64_t images_;
  std::vector<int32_t> rows_;
  std::vector<int64_t> taps_;
  std::vector<Line> lines_;
  std::vector<Shares> runs_;
  WorkSplit split_;
  Buffer filter_;
  Buffer shares_;
};

// These rules say where each kernel is faster than oneDNN's, which packs a constant filter only
// once, and is at its best with unit strides and whole vectors of channels.
using Rule = bool (*)(const Problem& problem, const WindowGeometry& geometry, int threads);

bool HasFewChannels(const Problem& problem, const WindowGeometry& geometry, int /*threads*/) {
  return !problem.input(1).constant && geometry.in_channels < 16;
}

bool IsStrided(const WindowGeometry& geometry) {
  return geometry.height.stride > 1 || geometry.width.stride > 1;
}

bool HasGapsOrFewChannels(const Problem& problem, const WindowGeometry& geometry, int threads) {
  return (IsStrided(geometry) && !problem.input(1).constant) ||
         HasFewChannels(problem, geometry, threads);
}

// Each thread sums into a copy of the filter. One tap with no stride is a plain matrix product.
bool HasSmallWindowedFilter(const Problem& problem, const WindowGeometry& geometry, int threads) {
  const int64_t copies_size = threads * problem.output(0).shape.num_elements();
  return copies_size <= problem.input(2).shape.num_elements() &&
         (geometry.taps() > 1 || IsStrided(geometry));
}

// The kernel goes before oneDNN's where it is faster, and otherwise stands in if that declines.
template <typename K, Rule kIsFaster>
void OfferTiled(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  if (!K::Takes(problem)) return;
  Offer<K>(problem, pool, candidates);
  constexpr int64_t kLongestLine = 1024;  // A line is never cut, and must stay in the cache.
  const WindowGeometry geometry = GeometryOf(problem);
  const bool suited = geometry.batch >= pool.threads() && geometry.width.output <= kLongestLine &&
                      kIsFaster(problem, geometry, pool.threads());
  candidates.back().cost = suited ? Cost::kSuited : Cost::kUnsuited;
}

constexpr CpuKernels kTiledConvolutionRows[] = {
    {"Conv2D", OfferTiled<TiledConvolution, HasFewChannels>, true},
    {"Conv2DBackpropFilter", OfferTiled<TiledFilterGradient, HasSmallWindowedFilter>},
    {"Conv2DBackpropInput", OfferTiled<TiledImageGradient, HasGapsOrFewChannels>},
};

}  // namespace

std::unique_ptr<Kernel> MakeDirectConvolution(const Problem& problem, ThreadPool& pool) {
  if (problem.op() == "Conv2D") return std::make_unique<TiledConvolution>(problem, pool);
  if (problem.op() == "Conv2DBackpropInput")
    return std::make_unique<TiledImageGradient>(problem, pool);
  return std::make_unique<TiledFilterGradient>(problem, pool);
}

std::span<const CpuKernels> TiledConvolutionKernels() { return kTiledConvolutionRows; }

}  // namespace weir::cpu
