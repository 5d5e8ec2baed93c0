// Max pooling of float32, its gradient, and average pooling.

#include <algorithm>
#include <limits>
#include <vector>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/window_run_loops.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {
namespace {

// Neighbouring positions along an axis at which the same taps are on the image.
struct Stripe {
  int64_t first;
  int64_t count;
  int64_t taps;
};

std::vector<Stripe> StripesOf(const Sweep& axis, int64_t longest) {
  std::vector<Stripe> stripes;
  for (int64_t at = 0; at < axis.output; ++at) {
    const int64_t taps = axis.end_tap(at) - axis.first_tap(at);
    if (at > 0 && axis.first_tap(at - 1) == axis.first_tap(at) && stripes.back().taps == taps &&
        stripes.back().count < longest) {
      ++stripes.back().count;
    } else {
      stripes.push_back({at, 1, taps});
    }
  }
  return stripes;
}

// Cuts each line of the result into runs of windows that padding has clipped alike.
class PoolKernel : public Kernel {
 protected:
  // The windows of a run read at most `run_floats`, unless there is only one.
  PoolKernel(const Problem& problem, ThreadPool& pool, int64_t run_floats)
      : geometry_(GeometryOf(problem)), pool_(pool) {
    const Sweep& height = geometry_.height;
    const Sweep& width = geometry_.width;
    const int64_t channels = geometry_.in_channels;
    for (const Stripe& across : StripesOf(width, run_floats / channels / geometry_.taps())) {
      Columns& columns = columns_.emplace_back(across);
      for (int64_t y = 0; y < std::min(height.size, height.input); ++y) {
        for (int64_t x = 0; x < across.taps; ++x) {
          columns.taps.push_back((y * width.input + x) * channels);
        }
      }
    }
  }

  // Calls visit(run, cell, element) for each run of one of the batch's lines of results, with the
  // positions at which it starts in the images and in the results.
  void ForEachRun(const float* images, int64_t line, const auto& visit) const {
    const Sweep& height = geometry_.height;
    const Sweep& width = geometry_.width;
    const int64_t channels = geometry_.in_channels;
    const int64_t y = line % height.output;
    const int64_t top = line / height.output * height.input + height.cell(y, height.first_tap(y));
    const int64_t rows = height.end_tap(y) - height.first_tap(y);
    for (const auto& [across, taps] : columns_) {
      const int64_t left = std::max<int64_t>(width.cell(across.first, 0), 0);
      const int64_t cell = (top * width.input + left) * channels;
      visit(WindowRun{images + cell, across.count, width.stride * channels,
                      std::span(taps).first(rows * across.taps), channels},
            cell, (line * width.output + across.first) * channels);
    }
  }

  int64_t line_bytes() const {
    return geometry_.width.output * geometry_.taps() * geometry_.in_channels * sizeof(float);
  }

  const WindowGeometry geometry_;
  ThreadPool& pool_;

 private:
  struct Columns {
    Stripe across;
    std::vector<int64_t> taps;  // For a window with all its rows.
  };

  std::vector<Columns> columns_;
};

// Threads take equal runs of lines, in order, as they do in the layers before and after.
template <bool kAverages>
class Pooling final : public PoolKernel {
 public:
  static constexpr std::string_view kName = kAverages ? "weir:average_pool" : "weir:max_pool";

  Pooling(const Problem& problem, ThreadPool& pool)
      : PoolKernel(problem, pool, std::numeric_limits<int64_t>::max()),
        split_(SplitByBytes(pool, geometry_.batch * geometry_.height.output, line_bytes())) {}

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        ForEachRun(args.input<float>(0), line, [&](const WindowRun& run, int64_t, int64_t element) {
          loop_(run, args.output<float>(0) + element);
        });
      }
    });
    return {};
  }

 private:
  const decltype(MaxPoolLoops::pool) loop_ =
      kAverages ? FindAverageLoop() : FindMaxPoolLoops().pool;
  WorkSplit split_;
};

// Windows may overlap, so a thread takes whole images.
class MaxPoolGradient final : public PoolKernel {
 public:
  static constexpr std::string_view kName = "weir:max_pool";

  MaxPoolGradient(const Problem& problem, ThreadPool& pool)
      : PoolKernel(problem, pool, kRunFloats),
        split_(SplitByBytes(pool, geometry_.batch, geometry_.height.output * line_bytes())) {
    needs_.unread_inputs = {1};
  }

  Status Run(const KernelArgs& args) const override {
    const int64_t size = geometry_.in_pixels() * geometry_.in_channels;
    const int64_t lines = geometry_.height.output;
    float* dx = args.output<float>(0);
    const auto route = [&](const WindowRun& run, int64_t cell, int64_t element) {
      loops_.route(run, args.input<float>(2) + element, dx + cell);
    };
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t line = begin * lines; line < end * lines; ++line) {
        if (line % lines == 0) std::fill_n(dx + line / lines * size, size, 0.0F);
        ForEachRun(args.input<float>(0), line, route);
      }
    });
    return {};
  }

 private:
  // The loop passes over a run once for each vector of channels, so it must stay in the cache.
  static constexpr int64_t kRunFloats = 2048;

  const MaxPoolLoops loops_ = FindMaxPoolLoops();
  WorkSplit split_;
};

template <typename K>
void OfferPooling(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const auto empty = [](const Operand& operand) { return operand.shape.num_elements() == 0; };
  if (problem.output(0).dtype == kFloat32 && std::ranges::none_of(problem.operands, empty)) {
    Offer<K>(problem, pool, candidates);
  }
}

constexpr CpuKernels kMaxRows[] = {
    {"MaxPool", OfferPooling<Pooling<false>>},
    {"MaxPoolGrad", OfferPooling<MaxPoolGradient>},
    {"MaxPoolGradV2", OfferPooling<MaxPoolGradient>},
    {"MaxPoolV2", OfferPooling<Pooling<false>>},
};

constexpr CpuKernels kAverageRows[] = {{"AvgPool", OfferPooling<Pooling<true>>}};

}  // namespace

std::span<const CpuKernels> AveragePoolKernels() { return kAverageRows; }
std::span<const CpuKernels> MaxPoolKernels() { return kMaxRows; }

}  // namespace weir::cpu
