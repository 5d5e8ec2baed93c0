#include <cstring>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/indices.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/copy_loops.h"
#include "weir/ops/geometry/indexing.h"
#include "weir/ops/geometry/params.h"

namespace weir::cpu {
namespace {

// The input is [batches, blocks, sizes..., width], the indices are [batches, picks, one for each of
// the sizes], and the output is [batches, blocks, picks, width].
template <typename T>
class GatherKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:gather";

  GatherKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool), index_dtype_(problem.input(1).dtype) {
    const Shape& x = problem.input(0).shape;
    const Shape& indices = problem.input(1).shape;
    GatherAxes axes{0, 0};
    int depth = 1;
    if (problem.op() == "GatherNd") {
      depth = static_cast<int>(indices.sizes().back());
      picks_ = AxesOf(indices, 0, indices.rank() - 1).num_elements();
    } else {
      const int64_t axis = ToIntegers(*problem.input(2).constant->held())[0];
      axes = *GatherAxes::Of({axis, problem.params<GatherOptions>().batch_axes}, x, indices);
      picks_ = AxesFrom(indices, axes.batch).num_elements();
      needs_.unread_inputs = {2};
    }
    batches_ = AxesOf(x, 0, axes.batch).num_elements();
    blocks_ = AxesOf(x, axes.batch, axes.axis).num_elements();
    sizes_ = AxesOf(x, axes.axis, axes.axis + depth);
    width_ = AxesFrom(x, axes.axis + depth).num_elements();
    split_ = SplitByBytes(pool, batches_ * blocks_ * picks_, 16 + 2 * width_ * sizeof(T));
  }

  Status Run(const KernelArgs& args) const override {
    const Indices indices{args.inputs[1], index_dtype_};
    WEIR_RETURN_IF_ERROR(CheckSubscripts("indices", indices, batches_ * picks_, sizes_));
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end;) {
        const int64_t block = row / picks_;
        const int64_t count = std::min(end, (block + 1) * picks_) - row;
        Pick(args.input<T>(0) + block * sizes_.num_elements() * width_, indices,
             block / blocks_ * picks_ + row % picks_, count, args.output<T>(0) + row * width_);
        row += count;
      }
    });
    return {};
  }

 private:
  // The processor cannot foresee shuffled reads, so both ways ask for their data ahead of time.
  void Pick(const T* block, Indices indices, int64_t first, int64_t count, T* to) const {
    if (std::is_trivial_v<T> && sizes_.rank() == 1 && width_ % kPerChunk == 0 &&
        width_ <= 4 * kPerLine) {
      return indices.dtype == kInt32
                 ? PickShortRows(block, static_cast<const int32_t*>(indices.data) + first, count,
                                 to)
                 : PickShortRows(block, static_cast<const int64_t*>(indices.data) + first, count,
                                 to);
    }
    if (width_ == 1 && sizes_.rank() == 1) {
      return indices.dtype == kInt32
                 ? PickElements(block, static_cast<const int32_t*>(indices.data) + first, count, to)
                 : PickElements(block, static_cast<const int64_t*>(indices.data) + first, count,
                                to);
    }
    const auto row = [&](int64_t i) {
      return block + PositionOf(indices, first + i, sizes_) * width_;
    };
    const int64_t head =
        std::min(width_, 4 * kPerLine);  // After that the processor follows by itself.
    for (int64_t i = 0; i < count; ++i) {
      const T* ahead = row(std::min(i + kRowsAhead, count - 1));
      for (int64_t at = 0; at < head; at += kPerLine) __builtin_prefetch(ahead + at);
      to = std::copy_n(row(i), width_, to);
    }
  }

  template <typename Index>
  void PickElements(const T* block, const Index* indices, int64_t count, T* to) const {
    const T* next_block = block + sizes_[0];
    int64_t i = 0;
    for (; i + kPerLine <= count; i += kPerLine) {
      __builtin_prefetch(next_block + i);
#pragma GCC unroll 16
      for (int64_t k = 0; k < kPerLine; ++k) to[i + k] = block[indices[i + k]];
    }
    for (; i < count; ++i) to[i] = block[indices[i]];
  }

  // Such as small embeddings, for which a call to copy each would take longer than the copy.
  template <typename Index>
  void PickShortRows(const T* block, const Index* indices, int64_t count, T* to) const {
    const int64_t width = width_;
    for (int64_t i = 0; i < count; ++i) {
      __builtin_prefetch(block + indices[std::min(i + kRowsAhead, count - 1)] * width);
      for (const T *from = block + indices[i] * width, *end = from + width; from != end;
           from += kPerChunk, to += kPerChunk) {
        std::memcpy(static_cast<void*>(to), static_cast<const void*>(from), kPerChunk * sizeof(T));
      }
    }
  }

  static constexpr int64_t kRowsAhead = 16;
  static constexpr int64_t kPerLine = 64 / sizeof(T);
  static constexpr int64_t kPerChunk = kPerLine / 2;

  ThreadPool& pool_;
  DType index_dtype_;
  int64_t batches_, blocks_, picks_, width_;
  Shape sizes_;
  WorkSplit split_;
};

class InterleaveKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:interleave";

  InterleaveKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        params_(problem.params<InterleaveParams>()),
        width_(problem.input(0).shape.sizes().back()),
        split_(SplitByBytes(pool, problem.input(0).shape.num_elements() / width_,
                            kCost * params_.pairs * sizeof(float))) {}

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      const int64_t pairs = params_.pairs;
      for (int64_t row = begin; row < end; ++row) {
        const float* a = args.input<float>(0) + row * width_ + params_.first;
        const float* b = args.input<float>(1) + row * width_ + params_.first;
        float* y = args.output<float>(0) + row * 2 * pairs;
#pragma omp simd
        for (int64_t i = 0; i < pairs; ++i) {
          y[2 * i] = a[i];
          y[2 * i + 1] = b[i];
        }
      }
    });
    return {};
  }

 private:
  static constexpr int64_t kCost = 8;  // A pair is read and written, at half of a copy's speed.

  ThreadPool& pool_;
  InterleaveParams params_;
  int64_t width_;
  WorkSplit split_;
};

constexpr CpuKernels kGatherRows[] = {
    AnyDType("GatherNd", OfferByStorage<GatherKernel>),
    AnyDType("GatherV2", OfferByStorage<GatherKernel>),
    AnyDType("_Interleave", Offer<InterleaveKernel>),
};

}  // namespace

std::span<const CpuKernels> GatherKernels() { return kGatherRows; }

}  // namespace weir::cpu
