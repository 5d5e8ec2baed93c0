// Softmax, its logarithm, and the cross entropy with classes as labels.

#include <cstdint>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"
#include "weir/ops/cpu/simd/reduce_loops.h"

namespace weir::cpu {
namespace {

constexpr int64_t kCost = 8;  // Of a row, in copies of it: four passes, one with an exponential.

class SoftmaxKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:softmax";

  SoftmaxKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        loop_(FindSoftmaxLoop(problem.input(0).dtype, problem.op() == "LogSoftmax")),
        classes_(problem.input(0).shape.sizes().back()),
        row_bytes_(classes_ * SizeOf(problem.input(0).dtype)),
        split_(SplitByBytes(pool, problem.input(0).shape.num_elements() / classes_,
                            kCost * row_bytes_)) {
    if (!problem.expiring.empty()) needs_.overwritten_input = 0;
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      loop_(At(args.inputs[0], begin, row_bytes_), At(args.outputs[0], begin, row_bytes_),
            end - begin, classes_);
    });
    return {};
  }

 private:
  ThreadPool& pool_;
  RowLoop loop_;
  int64_t classes_;
  int64_t row_bytes_;
  WorkSplit split_;
};

template <typename T>
class SparseCrossEntropyKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:cross_entropy";

  SparseCrossEntropyKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        rows_(problem.input(0).shape[0]),
        classes_(problem.input(0).shape[1]),
        wide_labels_(problem.input(1).dtype == kInt64),
        split_(SplitByBytes(pool, rows_, kCost * classes_ * sizeof(T))) {}

  Status Run(const KernelArgs& args) const override {
    const auto label = [&](int64_t row) -> int64_t {
      return wide_labels_ ? args.input<int64_t>(1)[row] : args.input<int32_t>(1)[row];
    };
    for (int64_t row = 0; row < rows_; ++row) {
      if (label(row) >= 0 && label(row) < classes_) continue;
      return InvalidArgument("labels[", row, "] is ", label(row), ", not in [0, ", classes_, ")");
    }
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        T* backprop = args.output<T>(1) + row * classes_;
        log_softmax_(args.input<T>(0) + row * classes_, backprop, 1, classes_);
        args.output<T>(0)[row] = 0 - backprop[label(row)];
        exp_(backprop, backprop, classes_, 0);
        backprop[label(row)] -= 1;
      }
    });
    return {};
  }

 private:
  ThreadPool& pool_;
  RowLoop log_softmax_ = FindSoftmaxLoop(kDTypeOf<T>, /*logarithm=*/true);
  UnaryLoop exp_ = FindUnaryLoop("Exp", kDTypeOf<T>);
  int64_t rows_;
  int64_t classes_;
  bool wide_labels_;
  WorkSplit split_;
};

void OfferSparseCrossEntropy(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  if (problem.input(0).dtype == kFloat32) {
    Offer<SparseCrossEntropyKernel<float>>(problem, pool, candidates);
  } else {
    Offer<SparseCrossEntropyKernel<double>>(problem, pool, candidates);
  }
}

constexpr CpuKernels kSoftmaxRows[] = {
    {"LogSoftmax", Offer<SoftmaxKernel>},
    {"Softmax", Offer<SoftmaxKernel>},
    {"SparseSoftmaxCrossEntropyWithLogits", OfferSparseCrossEntropy},
};

}  // namespace

std::span<const CpuKernels> SoftmaxKernels() { return kSoftmaxRows; }

}  // namespace weir::cpu
