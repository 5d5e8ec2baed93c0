// The statistics of a batch and the gradient of normalising by them.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/batch_norm_loops.h"
#include "weir/ops/geometry/batch_norm_params.h"

namespace weir::cpu {
namespace {

// Takes images a line at a time, where a line is enough whole pixels to fill many vectors, however
// few the channels are. Each thread has a few lines of scratch. Those repeat a value for each
// channel, or hold running sums, which come first and are emptied into float64 totals before they
// can drift.
template <typename T>
class LineKernel : public Kernel {
 protected:
  LineKernel(const Problem& problem, ThreadPool& pool, int sum_lines, int scratch_lines)
      : channels_(problem.input(0).shape.sizes().back()),
        size_(problem.input(0).shape.num_elements()),
        pool_(pool),
        width_(LineWidth(channels_)),
        sum_lines_(sum_lines),
        scratch_lines_(scratch_lines),
        split_(SplitByBytes(pool, (size_ + width_ - 1) / width_, width_ * sizeof(T))) {
    needs_.scratch_bytes =
        split_.parts() * width_ * (sum_lines * sizeof(double) + scratch_lines * sizeof(T));
  }

  double pixels() const { return static_cast<double>(size_) / static_cast<double>(channels_); }

  T* Line(const KernelArgs& args, int part, int line) const {
    return reinterpret_cast<T*>(Totals(args, split_.parts(), 0)) +
           (part * scratch_lines_ + line) * width_;
  }

  // Sets each element of every thread's `line` to value(its channel).
  void Spread(const KernelArgs& args, int line, const auto& value) const {
    T* first = Line(args, 0, line);
    for (int64_t c = 0; c < channels_; ++c) first[c] = static_cast<T>(value(c));
    for (int64_t i = channels_; i < width_; i += channels_)
      std::copy_n(first, channels_, first + i);
    for (int part = 1; part < split_.parts(); ++part) {
      std::copy_n(first, width_, Line(args, part, line));
    }
  }

  // Like ForEachLine, for a body that adds to the running sums.
  void AddUp(const KernelArgs& args, const auto& body) const {
    const int64_t count = sum_lines_ * width_;
    std::fill_n(Totals(args, 0, 0), split_.parts() * count, 0.0);
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      T* sums = Line(args, part, 0);
      double* totals = Totals(args, part, 0);
      for (int64_t first = begin; first < end; first += kLongestRun) {
        std::fill_n(sums, count, T{0});
        for (int64_t line = first; line < std::min(first + kLongestRun, end); ++line) {
          body(part, line * width_, std::min(width_, size_ - line * width_));
        }
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
      }
    });
  }

  // What AddUp has added to a channel's elements in every thread's `line`.
  double Total(const KernelArgs& args, int line, int64_t channel) const {
    double total = 0;
    for (int part = 0; part < split_.parts(); ++part) {
      for (int64_t i = channel; i < width_; i += channels_) total += Totals(args, part, line)[i];
    }
    return total;
  }

  // Calls body(part, start, count) for each line of the images.
  void ForEachLine(const auto& body) const {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      for (int64_t start = begin * width_; start < end * width_; start += width_) {
        body(part, start, std::min(width_, size_ - start));
      }
    });
  }

  const BatchNormLoops<T> loops_ = FindBatchNormLoops<T>();
  const int64_t channels_;

 private:
  static constexpr int64_t kLongestRun = 128;  // In lines.

  double* Totals(const KernelArgs& args, int part, int line) const {
    return static_cast<double*>(args.scratch) + (part * sum_lines_ + line) * width_;
  }

  // All the scratch lines stay in the first-level cache, unless one pixel is too long for that.
  static int64_t LineWidth(int64_t channels) {
    constexpr int64_t kWidestVector = 16;
    constexpr int64_t kWanted = 512;
    const int64_t whole_vectors = std::lcm(channels, kWidestVector);
    const int64_t unit = whole_vectors <= kWanted ? whole_vectors : channels;
    return std::max<int64_t>(kWanted / unit, 1) * unit;
  }

  int64_t size_;
  ThreadPool& pool_;
  int64_t width_;
  int sum_lines_;
  int scratch_lines_;
  WorkSplit split_;
};

// It takes two passes, as the mean of the squares less the square of the mean would cancel.
template <typename T>
class Moments final : public LineKernel<T> {
 public:
  static constexpr std::string_view kName = "weir:moments";

  Moments(const Problem& problem, ThreadPool& pool) : LineKernel<T>(problem, pool, kMean, kLines) {}

  Status Run(const KernelArgs& args) const override {
    const T* x = args.input<T>(0);
    const auto average = [&](int64_t c) { return this->Total(args, kSums, c) / this->pixels(); };
    // Measured from the first pixel, a channel that is flat has a mean with no rounding error.
    const auto origin = [&](int64_t c) {
      return this->pixels() > 0 && std::isfinite(x[c]) ? x[c] : T{0};
    };
    this->Spread(args, kMean, origin);
    this->AddUp(args, [&](int part, int64_t start, int64_t count) {
      this->loops_.sum(count, x + start, this->Line(args, part, kMean),
                       this->Line(args, part, kSums));
    });
    this->Spread(args, kMean, [&](int64_t c) {
      return args.output<T>(0)[c] = static_cast<T>(origin(c) + average(c));
    });

    this->AddUp(args, [&](int part, int64_t start, int64_t count) {
      this->loops_.sum_squares(count, x + start, this->Line(args, part, kMean),
                               this->Line(args, part, kSums));
    });
    for (int64_t c = 0; c < this->channels_; ++c) args.output<T>(1)[c] = static_cast<T>(average(c));
    return {};
  }

 private:
  enum : uint8_t { kSums, kMean, kLines };
};

template <typename T>
class Gradient final : public LineKernel<T> {
 public:
  static constexpr std::string_view kName = "weir:batch_norm_gradient";

  Gradient(const Problem& problem, ThreadPool& pool)
      : LineKernel<T>(problem, pool, kMean, kLines), params_(problem.params<BatchNormParams>()) {
    for (const int input : problem.expiring) {
      if (input <= 1) this->needs_.overwritten_input = input;
    }
  }

  Status Run(const KernelArgs& args) const override {
    const T* dy = args.input<T>(0);
    const T* x = args.input<T>(1);
    T* dx = args.output<T>(0);
    T* d_scale = args.output<T>(1);
    T* d_offset = args.output<T>(2);
    const auto inverse = [&](int64_t c) {
      return 1 / std::sqrt(args.input<T>(4)[c] + params_.epsilon);
    };

    this->Spread(args, kMean, [&](int64_t c) { return args.input<T>(3)[c]; });
    this->AddUp(args, [&](int part, int64_t start, int64_t count) {
      const auto line = [&](int which) { return this->Line(args, part, which); };
      this->loops_.sum_gradients(count, dy + start, x + start, line(kMean), line(kSums),
                                 line(kProducts));
    });
    // With no pixels the variance is NaN, but nothing depends on the scale.
    for (int64_t c = 0; c < this->channels_; ++c) {
      const double product = this->Total(args, kProducts, c);
      d_scale[c] = this->pixels() == 0 ? 0 : static_cast<T>(product * inverse(c));
      d_offset[c] = static_cast<T>(this->Total(args, kSums, c));
    }

    this->Spread(args, kFactor, [&](int64_t c) { return args.input<T>(2)[c] * inverse(c); });
    this->Spread(args, kLevel, [&](int64_t c) { return d_offset[c] / this->pixels(); });
    this->Spread(args, kSlope, [&](int64_t c) { return d_scale[c] * inverse(c) / this->pixels(); });
    this->ForEachLine([&](int part, int64_t start, int64_t count) {
      const auto line = [&](int which) { return this->Line(args, part, which); };
      if (!params_.training)
        return this->loops_.scale(count, dy + start, line(kFactor), dx + start);
      this->loops_.backward(count, dy + start, x + start, line(kMean), line(kLevel), line(kSlope),
                            line(kFactor), dx + start);
    });
    return {};
  }

 private:
  enum : uint8_t { kSums, kProducts, kMean, kFactor, kLevel, kSlope, kLines };

  BatchNormParams params_;
};

template <template <typename> class K>
void OfferForFloats(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const bool narrow = problem.input(0).dtype == kFloat32;
  (narrow ? Offer<K<float>> : Offer<K<double>>)(problem, pool, candidates);
}

constexpr CpuKernels kBatchNormRows[] = {
    {"_Moments", OfferForFloats<Moments>},
    {"FusedBatchNormGrad", OfferForFloats<Gradient>},
};

}  // namespace

std::span<const CpuKernels> BatchNormKernels() { return kBatchNormRows; }

}  // namespace weir::cpu
