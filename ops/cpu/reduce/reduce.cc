// Reductions as passes over matrices.

#include <algorithm>
#include <concepts>
#include <vector>

#include "weir/core/dtype_table.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/reduce_loops.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cpu {
namespace {

// Reduces [outer, length, inner] to [outer, chunks, inner].
struct Pass {
  // Rounding errors grow with the length of a running sum, so a long axis takes several passes.
  static constexpr int64_t kLongestChunk = 8192;
  // Below this, a thread's own partial results would be a large part of its work.
  static constexpr int64_t kShortestShare = 32;

  Pass(int64_t outer, int64_t length, int64_t inner, int64_t size, const ThreadPool& pool)
      : length(length), inner(inner), chunks(std::max<int64_t>(length - 1, 0) / kLongestChunk + 1) {
    // Whole rows are better shares than columns: the step before left them in that thread's cache.
    const int threads = SplitByBytes(pool, outer * length * inner, size).parts();
    if (outer < threads && length >= kShortestShare * threads) {
      chunks = (chunks + threads - 1) / threads * threads;
    }
    results = outer * chunks * inner;
    split = SplitByBytes(pool, results, length / chunks * size);
  }

  // The first input row of a chunk. Chunks are numbered through all of `outer`.
  int64_t FirstRow(int64_t chunk) const {
    const int64_t within = chunk % chunks;
    return chunk / chunks * length + within * (length / chunks) + std::min(within, length % chunks);
  }

  int64_t length;
  int64_t inner;
  int64_t chunks;
  int64_t results = 0;
  WorkSplit split;  // Of the results.
};

// Each run of neighbouring reduced axes takes a pass or more, the innermost first.
std::vector<Pass> PlanPasses(const Problem& problem, const ThreadPool& pool) {
  const Shape& shape = problem.input(0).shape;
  const int64_t size = SizeOf(problem.input(0).dtype);
  const int64_t results = problem.output(0).shape.num_elements();
  if (shape.num_elements() <= results) {  // Each result has no element, or just one.
    return {Pass(1, shape.num_elements() / results, results, size, pool)};
  }
  const std::vector<bool> reduced =
      *MarkAxes(ToIntegers(*problem.input(1).constant->held()), shape.rank());
  std::vector<Pass> passes;
  int64_t outer = shape.num_elements(), length = 1, inner = 1;
  const auto reduce = [&] {
    while (length > 1) length = passes.emplace_back(outer, length, inner, size, pool).chunks;
  };
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (!reduced[axis] && shape[axis] > 1) reduce();
    outer /= shape[axis];
    (reduced[axis] ? length : inner) *= shape[axis];
  }
  reduce();
  return passes;
}

// Turns sums into means. The two may be in one place.
using DivideLoop = void (*)(const void* sums, void* means, int64_t count, int64_t divisor);

template <typename Sum, typename Mean = Sum>
void Divide(const void* sums, void* means, int64_t count, int64_t divisor) {
  if (std::integral<Sum> && divisor == 0) return;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Mean*>(means)[i] =
        static_cast<Mean>(static_cast<const Sum*>(sums)[i] / static_cast<Sum>(divisor));
  }
}

// A mean of float32 is taken in float64 and rounded once. So that of equal elements is their very
// value, and normalising them gives zeros rather than a magnified rounding error.
class ReduceKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:reduce";

  ReduceKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        size_(SizeOf(problem.input(0).dtype)),
        passes_(PlanPasses(problem, pool)),
        terms_(problem.input(0).shape.num_elements() / passes_.back().results) {
    const DType dtype = problem.input(0).dtype;
    const bool mean = problem.op() == "Mean";
    widens_ = mean && dtype == kFloat32;
    const DType partial = widens_ ? kFloat64 : dtype;
    partial_size_ = SizeOf(partial);
    later_loops_ = FindReduceLoops(mean ? "Sum" : problem.op(), partial);
    first_loops_ = widens_ ? FindWideSumLoops() : later_loops_;
    if (mean) {
      divide_ = dtype == kFloat32   ? Divide<double, float>
                : dtype == kFloat64 ? Divide<double>
                : dtype == kInt64   ? Divide<int64_t>
                                    : Divide<uint64_t>;
    }
    needs_.unread_inputs = {1};
    for (const Pass& pass : passes_) {
      if (!WritesOutput(pass)) needs_.scratch_bytes += pass.results * partial_size_;
    }
  }

  Status Run(const KernelArgs& args) const override {
    const void* x = args.inputs[0];
    void* spare = args.scratch;
    for (const Pass& pass : passes_) {
      void* y = WritesOutput(pass) ? args.outputs[0] : spare;
      pass.split.Run(pool_, [&](int, int64_t begin, int64_t end) {
        Reduce(pass, x, y, begin, end);
        if (&pass != &passes_.back() || divide_ == nullptr) return;
        divide_(At(y, begin, partial_size_), At(args.outputs[0], begin, size_), end - begin,
                terms_);
      });
      x = y;
      spare = At(y, pass.results, partial_size_);
    }
    return {};
  }

 private:
  bool WritesOutput(const Pass& pass) const { return &pass == &passes_.back() && !widens_; }

  // Computes the results [begin, end) of a pass.
  void Reduce(const Pass& pass, const void* x, void* y, int64_t begin, int64_t end) const {
    const bool first = &pass == &passes_.front();
    const ReduceLoops& loops = first ? first_loops_ : later_loops_;
    while (begin < end) {
      const int64_t chunk = begin / pass.inner, column = begin % pass.inner;
      const int64_t row = pass.FirstRow(chunk), length = pass.FirstRow(chunk + 1) - row;
      const void* from = At(x, row * pass.inner + column, first ? size_ : partial_size_);
      int64_t count = 0;
      if (pass.inner == 1) {
        count = pass.chunks == 1 ? end - begin : 1;  // Chunks differ in length.
        loops.each_row(from, At(y, begin, partial_size_), count, length);
      } else {
        count = std::min(end - begin, pass.inner - column);
        loops.each_column(from, At(y, begin, partial_size_), length, count, pass.inner);
      }
      begin += count;
    }
  }

  ThreadPool& pool_;
  int64_t size_;
  std::vector<Pass> passes_;
  int64_t terms_;  // In each result.
  bool widens_ = false;
  int64_t partial_size_ = 0;  // Of an element of a pass's results.
  ReduceLoops first_loops_;
  ReduceLoops later_loops_;
  DivideLoop divide_ = nullptr;
};

constexpr CpuKernels kReduceRows[] = {
    {"All", Offer<ReduceKernel>},  {"Any", Offer<ReduceKernel>}, {"Max", Offer<ReduceKernel>},
    {"Mean", Offer<ReduceKernel>}, {"Min", Offer<ReduceKernel>}, {"Prod", Offer<ReduceKernel>},
    {"Sum", Offer<ReduceKernel>},
};

}  // namespace

std::span<const CpuKernels> ReduceKernels() { return kReduceRows; }

}  // namespace weir::cpu
