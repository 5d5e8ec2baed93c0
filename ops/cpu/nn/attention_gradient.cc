// The gradients of q, k and v. Each band computes its weights again, and adds to the gradients of
// the keys and the values that it sees.

#include <algorithm>
#include <utility>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/nn/attention_bands.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/slope_loops.h"

namespace weir::cpu {
namespace {

class AttentionGradientKernel final : public BandedAttention {
 public:
  static constexpr std::string_view kName = "weir:attention_gradient";

  AttentionGradientKernel(const Problem& problem, ThreadPool& pool)
      : BandedAttention(problem, kBandRows), pool_(pool) {}

  Status Prepare(const Problem& problem) {
    WEIR_RETURN_IF_ERROR(CheckSizes());
    for (int i = 0; i < 3; ++i) counts_[i] = problem.output(i).shape.num_elements();
    const int64_t tasks = heads();
    adds_ = counts_ !=
            std::array{tasks * queries_ * depth_, tasks * keys_ * depth_, tasks * keys_ * columns_};
    // One thread takes all the heads that share a factor.
    for (int axis = sizes_.rank() - 3; axis >= 0 && tasks > 0; --axis) {
      const auto repeats = [&](const HeadMatrices& factor) { return factor.stride(axis) == 0; };
      if (sizes_[axis] > 1 && std::ranges::any_of(factors_, repeats))
        together_ = AxesOf(sizes_, axis, sizes_.rank() - 2).num_elements();
    }
    idle_ = tasks * queries_ * keys_ * columns_ == 0;
    split_ = WorkSplit(pool_, tasks / together_,
                       kGrainWork / (together_ * queries_ * keys_ * (depth_ + columns_) + 1) + 1);
    scratch_floats_ = Scratch(*this, nullptr).floats;
    needs_.scratch_bytes = split_.parts() * scratch_floats_ * sizeof(float);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    for (int i = 0; i < 3 && (adds_ || idle_); ++i)
      std::fill_n(args.output<float>(i), counts_[i], 0.0F);
    if (idle_) return {};
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      const Scratch scratch(*this, static_cast<float*>(args.scratch) + part * scratch_floats_);
      for (int64_t head = begin * together_; head < end * together_; ++head)
        RunHead(args, head, scratch);
    });
    return {};
  }

 private:
  // A band's rows are the depth of the products that add to a whole head's gradients.
  static constexpr int64_t kBandRows = 48;
  static constexpr int kSlopesInput = 3;

  // A thread's. With a null `start` it only counts the floats.
  struct Scratch {
    Scratch(const AttentionGradientKernel& kernel, float* start) {
      const auto take = [&](int64_t rows, int64_t columns) {
        const int64_t first =
            std::exchange(floats, floats + kernel.loops_.PackedSize(rows, columns));
        return start == nullptr ? nullptr : start + first;
      };
      const int64_t keys = kernel.keys_, depth = kernel.depth_, columns = kernel.columns_;
      keys_across = take(depth, keys);
      keys_down = take(keys, depth);
      values_across = take(columns, keys);
      key_slopes = take(keys, depth);
      value_slopes = take(keys, columns);
      weights = take(kBandRows, keys);
      score_slopes = take(kBandRows, keys);
      band = take(kBandRows, std::max(depth, columns));
    }

    int64_t floats = 0;
    float *keys_across, *keys_down, *values_across, *key_slopes, *value_slopes, *weights,
        *score_slopes, *band;
  };

  template <typename T>
  static Strided<T> Transposed(Strided<T> matrix) {
    return {matrix.data, matrix.column_stride, matrix.row_stride};
  }

  void RunHead(const KernelArgs& args, int64_t head, const Scratch& scratch) const {
    const Panels keys = Pack(Factor(args, kKeys, head), depth_, keys_, scratch.keys_across, scale_);
    const Panels keys_down =
        Pack(Transposed(Factor(args, kKeys, head)), keys_, depth_, scratch.keys_down, scale_);
    Panels values =
        Pack(Transposed(Factor(args, kValues, head)), columns_, keys_, scratch.values_across);
    std::fill(scratch.key_slopes, scratch.weights, 0.0F);
    for (int64_t number = 0; number < bands_; ++number) {
      Band band = Weigh(args, head, number, keys, scratch.weights);
      const Rows rows(band.rows, band.stride);
      // sums += the transpose of the band's `scores` times its rows of `matrix`.
      const auto gather = [&](const float* scores, Strided<const float> matrix, int64_t width,
                              float factor, float* sums) {
        loops_.multiply({scores, InOrder(band.keys), rows.offsets()},
                        Pack(matrix, band.rows, width, scratch.band, factor),
                        {.term = {sums, width}}, {sums, width});
      };
      const Strided<const float> slopes =
          result_.At(args.input<float>(kSlopesInput), sizes_, head, band.first);
      gather(scratch.weights, slopes, columns_, 1, scratch.value_slopes);
      if (depth_ == 0) continue;

      band.scores = scratch.score_slopes;
      values.columns = band.stride;
      loops_.multiply(
          {slopes.data, Rows(band.rows, slopes.row_stride).offsets(), InOrder(columns_), true},
          values, {}, band.matrix());
      for (int64_t i = 0; i < band.rows; ++i)
        softmax_slopes_(scratch.weights + i * band.stride, band.scores + i * band.stride,
                        band.keys);
      ZeroReplaced(args, band);
      gather(band.scores, Factor(args, kQueries, head, band.first), depth_, scale_,
             scratch.key_slopes);
      loops_.multiply({band.scores, rows.offsets(), InOrder(band.keys), true}, keys_down, {},
                      {scratch.band, depth_});
      Deliver(scratch.band, band.rows, depth_,
              factors_[kQueries].At(args.output<float>(kQueries), sizes_, head, band.first));
    }
    Deliver(scratch.key_slopes, keys_, depth_,
            Transposed(factors_[kKeys].At(args.output<float>(kKeys), sizes_, head)));
    Deliver(scratch.value_slopes, keys_, columns_,
            factors_[kValues].At(args.output<float>(kValues), sizes_, head));
  }

  void Deliver(const float* from, int64_t rows, int64_t columns, Strided<float> to) const {
    if (!adds_ && to.column_stride == 1) {
      for (int64_t i = 0; i < rows; ++i)
        std::copy_n(from + i * columns, columns, to.From(i, 0).data);
      return;
    }
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        float& slope = *to.From(i, j).data;
        slope = from[i * columns + j] + (adds_ ? slope : 0);
      }
    }
  }

  ThreadPool& pool_;
  const decltype(SlopeLoops::softmax) softmax_slopes_ = FindSlopeLoops().softmax;
  std::array<int64_t, 3> counts_{};  // The elements of each gradient.
  bool adds_ = false;  // Whether a factor is broadcast, so that its gradient is a sum.
  bool idle_ = false;
  int64_t together_ = 1;
  WorkSplit split_;
  int64_t scratch_floats_ = 0;
};

constexpr CpuKernels kAttentionGradientRows[] = {
    {"_AttentionGrad", OfferPrepared<AttentionGradientKernel>, false, {kFloat32, kBool}}};

}  // namespace

std::span<const CpuKernels> AttentionGradientKernels() { return kAttentionGradientRows; }

}  // namespace weir::cpu
