// Scatters and segment reductions. Both combine rows, in order, with the loop of a binary op.
// Where many rows of float32 add up to one, that would drift, so their sum is kept in float64.

#include <cmath>
#include <limits>

#include "weir/core/dtype_table.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/indices.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"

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

// A running sum of this many floats is off by less than 1e-5. The GPU's kernel has the same limit.
constexpr int64_t kMostNarrowTerms = 128;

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

  bool adds_float32() const {
    return dtype_ == kFloat32 && (combiner_ == "AddV2" || combiner_ == "Sub");
  }

  // Combine, for a kernel that adds float32, into a row of float64.
  void CombineWide(const void* from, int64_t i, double* sums) const {
    const float* terms = static_cast<const float*>(from) + i * width_;
#pragma omp simd
    for (int64_t k = 0; k < width_; ++k) sums[k] += sign_ * terms[k];
  }

  // Sets rows [begin, end) to 1 for a product, to the identity of a maximum or minimum if
  // `extremes`, and otherwise to 0.
  void Clear(void* to, int64_t begin, int64_t end, bool extremes) const {
    std::ignore = VisitDType<kArithmetic>(dtype_, [&]<typename T>(std::type_identity<T>) {
      T value = combiner_ == "Mul" ? 1 : 0;
      if (extremes && combiner_ == "Maximum") value = std::numeric_limits<T>::lowest();
      if (extremes && combiner_ == "Minimum") value = std::numeric_limits<T>::max();
      std::fill(static_cast<T*>(to) + begin * width_, static_cast<T*>(to) + end * width_, value);
    });
  }

  DType dtype_;
  int64_t width_;
  int64_t row_bytes_;

 private:
  std::string_view combiner_;
  BinaryLoop loop_;
  double sign_ = combiner_ == "Sub" ? -1 : 1;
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
    if (adds_float32()) most_long_rows_ = count_ / (kMostNarrowTerms + 1);
    if (most_long_rows_ > 0) {
      needs_.scratch_bytes = rows * sizeof(int64_t) +
                             split_.parts() * most_long_rows_ * (sizeof(int64_t) + 2 * row_bytes_);
    }
    if (updates != 2) needs_.unread_inputs = {2};
    if (updates == 2 && std::ranges::count(problem.expiring, 0) != 0) needs_.overwritten_input = 0;
  }

  Status Run(const KernelArgs& args) const override {
    const Indices indices{args.inputs[indices_], index_dtype_};
    WEIR_RETURN_IF_ERROR(segments_ ? CheckIds(indices)
                                   : CheckSubscripts("indices", indices, count_, sizes_));
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      void* output = args.outputs[0];
      if (updates_ != 2) {
        Clear(output, begin, end, /*extremes=*/true);
      } else if (output != args.inputs[0]) {
        CopyArray(dtype_, At(args.inputs[0], begin, row_bytes_), At(output, begin, row_bytes_),
                  (end - begin) * width_);
      }
      const auto each_update = [&](const auto& visit) {
        for (int64_t i = 0; i < count_; ++i) {
          const int64_t row = PositionOf(indices, i, sizes_);
          if (begin <= row && row < end) visit(i, row);
        }
      };
      if (most_long_rows_ > 0) return AddWithoutDrift(args, part, each_update);
      each_update([&](int64_t i, int64_t row) { Combine(args.inputs[updates_], i, output, row); });
    });
    return {};
  }

 private:
  static int DepthOf(const Problem& problem, int indices) {
    if (!problem.op().starts_with("Tensor") && problem.op() != "ScatterNd") return 1;
    return static_cast<int>(problem.input(indices).shape.sizes().back());
  }

  // It touches only the rows that are updated, as the output may be a large table.
  void AddWithoutDrift(const KernelArgs& args, int part, const auto& each_update) const {
    // For each row its number of terms, or once it has a wide sum the complement of that's place.
    auto* const tallies = static_cast<int64_t*>(args.scratch);
    int64_t* const lists = tallies + sizes_.num_elements();
    int64_t* const long_rows = lists + part * most_long_rows_;
    double* const sums = reinterpret_cast<double*>(lists + split_.parts() * most_long_rows_) +
                         part * most_long_rows_ * width_;
    float* const output = args.output<float>(0);

    each_update([&](int64_t, int64_t row) { tallies[row] = 0; });
    each_update([&](int64_t, int64_t row) { ++tallies[row]; });
    int64_t places = 0;
    each_update([&](int64_t i, int64_t row) {
      int64_t& tally = tallies[row];
      if (tally > kMostNarrowTerms) {
        std::copy_n(output + row * width_, width_, sums + places * width_);
        long_rows[places] = row;
        tally = ~places++;
      }
      if (tally < 0) return CombineWide(args.inputs[updates_], i, sums + ~tally * width_);
      Combine(args.inputs[updates_], i, output, row);
    });
    for (int64_t place = 0; place < places; ++place) {
      std::copy_n(sums + place * width_, width_, output + long_rows[place] * width_);
    }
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
  int64_t most_long_rows_ = 0;  // That can need a sum in float64.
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
        root_(problem.op() == "_SegmentSqrtN") {
    if (adds_float32()) needs_.scratch_bytes = width_ * sizeof(double);
  }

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
      while (i < count_ && ids[i] == row) ++i;
      // A mean is always wide, so that that of equal rows is their very value.
      if (adds_float32() && (mean_ || i - first > kMostNarrowTerms)) {
        auto* const sums = static_cast<double*>(args.scratch);
        std::copy_n(args.input<float>(0) + first * width_, width_, sums);
        for (int64_t k = first + 1; k < i; ++k) CombineWide(args.inputs[0], k, sums);
        Divide(kFloat64, sums, i - first);
        std::copy_n(sums, width_, args.output<float>(0) + row * width_);
      } else {
        Replace(args.inputs[0], first, args.outputs[0], row);
        for (int64_t k = first + 1; k < i; ++k) Combine(args.inputs[0], k, args.outputs[0], row);
        Divide(dtype_, At(args.outputs[0], row, row_bytes_), i - first);
      }
      rows_done = row + 1;
    }
    return {};
  }

 private:
  // Turns a sum of `count` rows into the op's result.
  void Divide(DType dtype, void* row, int64_t count) const {
    if (!mean_ && !root_) return;
    std::ignore = VisitDType<kNumbers - kHalves>(dtype, [&]<typename T>(std::type_identity<T>) {
      for (T& sum : std::span(static_cast<T*>(row), width_)) {
        if constexpr (std::floating_point<T>) {
          sum /= static_cast<T>(root_ ? std::sqrt(count) : static_cast<double>(count));
        } else {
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

constexpr CpuKernels kCombineRows[] = {
    {"ScatterAdd", OfferScatterOfRows},
    {"ScatterNd", Offer<ScatterKernel, 0, 1>},
    {"ScatterSub", OfferScatterOfRows},
    AnyDType("ScatterUpdate", OfferScatterOfRows),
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

std::span<const CpuKernels> CombineRowsKernels() { return kCombineRows; }

}  // namespace weir::cpu
