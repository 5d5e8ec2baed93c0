#include "weir/ops/cpu/copy_loops.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/indices.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/indexing.h"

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
  void Pick(const T* block, Indices indices, int64_t first, int64_t count, T* to) const {
    if (width_ == 1 && sizes_.rank() == 1) {
      for (int64_t i = 0; i < count; ++i) to[i] = block[indices[first + i]];
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      to = std::copy_n(block + PositionOf(indices, first + i, sizes_) * width_, width_, to);
    }
  }

  ThreadPool& pool_;
  DType index_dtype_;
  int64_t batches_, blocks_, picks_, width_;
  Shape sizes_;
  WorkSplit split_;
};

constexpr CpuKernels kRows[] = {
    {"GatherNd", OfferByStorage<GatherKernel>},
    {"GatherV2", OfferByStorage<GatherKernel>},
};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> GatherKernels() { return cpu::kRows; }

}  // namespace weir
