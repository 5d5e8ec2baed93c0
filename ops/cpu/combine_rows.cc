// Scatters and segment reductions. Both combine rows, in order, with the loop of a binary op.

#include <cmath>
#include <limits>

#include "weir/core/dtype_set.h"
#include "weir/ops/cpu/elementwise_loops.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/indices.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

// The binary op that the end of an op's name calls for. Empty for one that replaces.
std::string_view CombinerOf(std::string_view op) {
  return op.ends_with("Update") ? ""
         : op.ends_with("Sub")  ? "Sub"
         : op.ends_with("Prod") ? "Mul"
         : op.ends_with("Max")  ? "Maximum"
         : op.ends_with("Min")  ? "Minimum"
                                : "AddV2";
}

// What the kernels here share: an output of rows, each `width_` wide.
class RowCombiner : public Kernel {
 protected:
  RowCombiner(const Problem& problem, int64_t width)
      : dtype_(problem.output(0).dtype),
        width_(width),
        row_bytes_(width * static_cast<int64_t>(SizeOf(dtype_))),
        combiner_(CombinerOf(problem.op())),
        loop_(combiner_.empty() ? nullptr : FindBinaryLoop(combiner_, dtype_, Repeated::kNeither)) {
  }

  void Replace(const void* from, int64_t i, void* to, int64_t row) const {
    CopyArray(dtype_, At(from, i, row_bytes_), At(to, row, row_bytes_), width_);
  }

  void Combine(const void* from, int64_t i, void* to, int64_t row) const {
    if (loop_ == nullptr) return Replace(from, i, to, row);
    loop_(At(to, row, row_bytes_), At(from, i, row_bytes_), At(to, row, row_bytes_), width_);
  }

  // Sets rows [begin, end) to 1 for a product, to the identity of a maximum or minimum if
  // `extremes`, and otherwise to 0.
  void Clear(void* to, int64_t begin, int64_t end, bool extremes) const {
    VisitDType(dtype_, [&]<typename T>(std::type_identity<T>) {
      if constexpr (std::is_arithmetic_v<T>) {
        T value = combiner_ == "Mul" ? 1 : 0;
        if (extremes && combiner_ == "Maximum") value = std::numeric_limits<T>::lowest();
        if (extremes && combiner_ == "Minimum") value = std::numeric_limits<T>::max();
        std::fill(static_cast<T*>(to) + begin * width_, static_cast<T*>(to) + end * width_, value);
      }
    });
  }

  DType dtype_;
  int64_t width_;
  int64_t row_bytes_;

 private:
  std::string_view combiner_;
  BinaryLoop loop_;
};

// Each thread owns a band of the output and goes through all the indices, so the order is fixed.
class ScatterKernel final : public RowCombiner {
 public:
  static constexpr std::string_view kName = "weir:scatter";

  // The positions of the indices and of the updates among the inputs. Input 0 is the tensor to
  // start from, unless it is one of those.
  ScatterKernel(const Problem& problem, ThreadPool& pool, int indices, int updates)
      : RowCombiner(problem,
                    AxesFrom(problem.output(0).shape, DepthOf(problem, indices)).num_elements()),
        pool_(pool),
        indices_(indices),
        updates_(updates),
        segments_(updates == 0),
        index_dtype_(problem.input(indices).dtype),
        sizes_(AxesOf(problem.output(0).shape, 0, DepthOf(problem, indices))),
        count_(problem.input(updates).shape.num_elements() / width_) {
    const int64_t rows = sizes_.num_elements();
    split_ = SplitByBytes(pool, rows, row_bytes_ + row_bytes_ * count_ / rows);
    if (updates != 2) needs_.unread_inputs = {2};
    if (updates == 2 && std::ranges::count(problem.expiring, 0) != 0) needs_.overwritten_input = 0;
  }

  Status Run(const KernelArgs& args) const override {
    const Indices indices{args.inputs[indices_], index_dtype_};
    WEIR_RETURN_IF_ERROR(segments_ ? CheckIds(indices)
                                   : CheckSubscripts("indices", indices, count_, sizes_));
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      void* output = args.outputs[0];
      if (updates_ != 2) {
        Clear(output, begin, end, /*extremes=*/true);
      } else if (output != args.inputs[0]) {
        CopyArray(dtype_, At(args.inputs[0], begin, row_bytes_), At(output, begin, row_bytes_),
                  (end - begin) * width_);
      }
      for (int64_t i = 0; i < count_; ++i) {
        const int64_t row = PositionOf(indices, i, sizes_);
        if (begin <= row && row < end) Combine(args.inputs[updates_], i, output, row);
      }
    });
    return {};
  }

 private:
  static int DepthOf(const Problem& problem, int indices) {
    if (!problem.op().starts_with("Tensor") && problem.op() != "ScatterNd") return 1;
    return static_cast<int>(problem.input(indices).shape.sizes().back());
  }

  // A negative id is in no band, and so is dropped.
  Status CheckIds(Indices ids) const {
    for (int64_t i = 0; i < count_; ++i) {
      if (ids[i] < sizes_[0]) continue;
      return InvalidArgument("ids[", i, "] is ", ids[i], " but there are ",
                             Counted(sizes_[0], "segment"));
    }
    return {};
  }

  ThreadPool& pool_;
  int indices_;
  int updates_;
  bool segments_;
  DType index_dtype_;
  Shape sizes_;
  int64_t count_;
  WorkSplit split_;
};

class SortedSegmentKernel final : public RowCombiner {
 public:
  static constexpr std::string_view kName = "weir:segment";

  SortedSegmentKernel(const Problem& problem, ThreadPool& /*pool*/)
      : RowCombiner(problem, AxesFrom(problem.input(0).shape, 1).num_elements()),
        index_dtype_(problem.input(1).dtype),
        count_(problem.input(1).shape[0]),
        mean_(problem.op() == "SegmentMean"),
        root_(problem.op() == "_SegmentSqrtN") {}

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    const Indices ids{args.inputs[1], index_dtype_};
    for (int64_t i = 0; i < count_; ++i) {
      if (ids[i] >= (i == 0 ? 0 : ids[i - 1]) && ids[i] != std::numeric_limits<int64_t>::max())
        continue;
      return InvalidArgument("ids[", i, "] is ", ids[i], ", but ids must rise from 0 or above");
    }
    shapes[0].set(0, count_ == 0 ? 0 : ids[count_ - 1] + 1);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const Indices ids{args.inputs[1], index_dtype_};
    int64_t rows_done = 0;
    for (int64_t i = 0; i < count_;) {
      const int64_t first = i;
      const int64_t row = ids[i];
      Clear(args.outputs[0], rows_done, row, /*extremes=*/false);
      Replace(args.inputs[0], i, args.outputs[0], row);
      for (++i; i < count_ && ids[i] == row; ++i) Combine(args.inputs[0], i, args.outputs[0], row);
      if (mean_ || root_) Divide(At(args.outputs[0], row, row_bytes_), i - first);
      rows_done = row + 1;
    }
    return {};
  }

 private:
  void Divide(void* row, int64_t count) const {
    VisitDType(dtype_, [&]<typename T>(std::type_identity<T>) {
      for (T& sum : std::span(static_cast<T*>(row), width_)) {
        if constexpr (std::floating_point<T>) {
          sum /= static_cast<T>(root_ ? std::sqrt(count) : static_cast<double>(count));
        } else if constexpr (kIntegers.contains(kDTypeOf<T>)) {
          sum = static_cast<T>(sum / count);
        }
      }
    });
  }

  DType index_dtype_;
  int64_t count_;
  bool mean_;
  bool root_;
};

// A scalar in the place of the rows is spread when the graph is compiled, if it is known to be one.
void OfferScatterOfRows(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const int rank = problem.input(1).shape.rank() + problem.input(0).shape.rank() - 1;
  if (problem.input(2).shape.rank() == rank) Offer<ScatterKernel, 1, 2>(problem, pool, candidates);
}

constexpr CpuKernels kRows[] = {
    {"ScatterAdd", OfferScatterOfRows},
    {"ScatterNd", Offer<ScatterKernel, 0, 1>},
    {"ScatterSub", OfferScatterOfRows},
    {"ScatterUpdate", OfferScatterOfRows},
    {"SegmentMax", Offer<SortedSegmentKernel>},
    {"SegmentMean", Offer<SortedSegmentKernel>},
    {"SegmentMin", Offer<SortedSegmentKernel>},
    {"SegmentProd", Offer<SortedSegmentKernel>},
    {"SegmentSum", Offer<SortedSegmentKernel>},
    {"TensorScatterAdd", Offer<ScatterKernel, 1, 2>},
    {"TensorScatterMax", Offer<ScatterKernel, 1, 2>},
    {"TensorScatterMin", Offer<ScatterKernel, 1, 2>},
    {"TensorScatterSub", Offer<ScatterKernel, 1, 2>},
    {"TensorScatterUpdate", Offer<ScatterKernel, 1, 2>},
    {"UnsortedSegmentMax", Offer<ScatterKernel, 1, 0>},
    {"UnsortedSegmentMin", Offer<ScatterKernel, 1, 0>},
    {"UnsortedSegmentProd", Offer<ScatterKernel, 1, 0>},
    {"UnsortedSegmentSum", Offer<ScatterKernel, 1, 0>},
    {"_SegmentSqrtN", Offer<SortedSegmentKernel>},
};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> CombineRowsKernels() { return cpu::kRows; }

}  // namespace weir
