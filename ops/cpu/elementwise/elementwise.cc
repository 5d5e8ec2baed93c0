// Broadcasting and threading around the loops of elementwise_loops.h.

#include <algorithm>
#include <cstring>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/elementwise/blocked_kernel.h"
#include "weir/ops/cpu/elementwise/elementwise_step.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/known_kernel.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/broadcast.h"
#include "weir/ops/geometry/loop_nest.h"

namespace weir::cpu {
namespace {

class UnaryKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:unary";

  UnaryKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        loop_(UnaryLoopOf(problem, problem.operations[0])),
        alpha_(AlphaOf(problem.operations[0])),
        x_size_(SizeOf(problem.input(0).dtype)),
        y_size_(SizeOf(problem.output(0).dtype)),
        split_(SplitByBytes(pool, problem.output(0).shape.num_elements(), x_size_ + y_size_)) {
    needs_.overwritten_input = OverwritableInput(problem);
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      loop_(At(args.inputs[0], begin, x_size_), At(args.outputs[0], begin, y_size_), end - begin,
            alpha_);
    });
    return {};
  }

 private:
  ThreadPool& pool_;
  UnaryLoop loop_;
  float alpha_;
  int64_t x_size_;
  int64_t y_size_;
  WorkSplit split_;
};

LoopNest NestOf(const Problem& problem) {
  const Shape& output = problem.output(0).shape;
  const auto strides = [&](int input) {
    return StridesOf(BroadcastingShape(problem, problem.operations[0], input), output.rank());
  };
  return {output, strides(0), strides(1)};
}

// The strides of `nest` are those of the two operands, and the output is dense. With kFlat it is
// one loop, so there are no indices to keep.
template <bool kFlat>
class BinaryKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = kFlat ? "weir:binary" : "weir:broadcast";

  BinaryKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        nest_(NestOf(problem)),
        strides_(nest_.inner().strides),
        loop_(BinaryLoopOf(problem, problem.operations[0], RepeatedIn(strides_))),
        check_(FindOperandCheck(problem.op(), problem.input(1).dtype)),
        checked_(problem.input(1).shape.num_elements()),
        x_size_(SizeOf(problem.input(0).dtype)),
        y_size_(SizeOf(problem.output(0).dtype)),
        split_(SplitByBytes(pool, nest_.size(), x_size_ + y_size_)) {
    needs_.overwritten_input = OverwritableInput(problem);
  }

  Status Run(const KernelArgs& args) const override {
    if (check_ != nullptr) WEIR_RETURN_IF_ERROR(check_(args.inputs[1], checked_));
    const auto apply = [&](int64_t first, Offsets at, int64_t count) {
      loop_(At(args.inputs[0], at[0], x_size_), At(args.inputs[1], at[1], x_size_),
            At(args.outputs[0], first, y_size_), count);
    };
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      if constexpr (kFlat) {
        apply(begin, {begin * strides_[0], begin * strides_[1]}, end - begin);
      } else {
        nest_.ForEachRun(begin, end, apply);
      }
    });
    return {};
  }

 private:
  static Repeated RepeatedIn(Offsets strides) {
    if (strides[0] == strides[1]) return Repeated::kNeither;
    return strides[0] == 0 ? Repeated::kFirst : Repeated::kSecond;
  }

  ThreadPool& pool_;
  LoopNest nest_;
  Offsets strides_;
  BinaryLoop loop_;
  OperandCheck check_;
  int64_t checked_;
  int64_t x_size_;
  int64_t y_size_;
  WorkSplit split_;
};

void OfferBinary(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  constexpr int64_t kShortRow = 64;
  const Shape &a = problem.input(0).shape, &b = problem.input(1).shape;
  if (problem.output(0).dtype == kBool && !Broadcast(a, b).ok()) {  // Equal and NotEqual allow it.
    return candidates.push_back(
        KnownKernel::For(problem, {Tensor::Scalar(problem.op() == "NotEqual")}));
  }
  const LoopNest nest = NestOf(problem);
  if (nest.loops().size() == 1) return Offer<BinaryKernel<true>>(problem, pool, candidates);
  // A call for each short row, such as a pixel of 3 channels, would cost more than its arithmetic.
  if (nest.inner().size <= kShortRow) OfferBlocked(problem, pool, candidates);
  Offer<BinaryKernel<false>>(problem, pool, candidates);
}

class AddNKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:add_n";

  AddNKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        add_(FindBinaryLoop("AddV2", problem.output(0).dtype, Repeated::kNeither)),
        terms_(problem.num_inputs),
        size_(SizeOf(problem.output(0).dtype)),
        split_(SplitByBytes(pool, problem.output(0).shape.num_elements(), terms_ * size_)) {}

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kBlock) {
        const int64_t count = std::min(kBlock, end - first);
        const void* sum = At(args.inputs[0], first, size_);
        void* y = At(args.outputs[0], first, size_);
        if (terms_ == 1) std::memcpy(y, sum, count * size_);
        for (int i = 1; i < terms_; ++i, sum = y) {
          add_(sum, At(args.inputs[i], first, size_), y, count);
        }
      }
    });
    return {};
  }

 private:
  static constexpr int64_t kBlock = 1024;  // The running sums of a block stay in L1.

  ThreadPool& pool_;
  BinaryLoop add_;
  int terms_;
  int64_t size_;
  WorkSplit split_;
};

void OfferFused(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  if (problem.operations.size() > 1) OfferBlocked(problem, pool, candidates);
}

std::vector<CpuKernels> Rows() {
  std::vector<CpuKernels> rows = {
      {"AddN", Offer<AddNKernel>}, {"BiasAdd", OfferBinary}, AnyDType("Cast", Offer<UnaryKernel>)};
  for (const std::string_view op : UnaryLoopOps()) {
    const auto has_loop = [&](const DTypeRow& row) {
      return FindUnaryLoop(op, row.dtype) != nullptr;
    };
    rows.push_back({op, Offer<UnaryKernel>, false, DTypeSet::Where(has_loop)});
  }
  for (const std::string_view op : BinaryLoopOps()) {
    rows.push_back({op, OfferBinary});
    const auto has_loop = [&](DType dtype) {
      return FindBinaryLoop(op, dtype, Repeated::kNeither) != nullptr;
    };
    if (has_loop(kFloat32) && !has_loop(kFloat64))
      rows.back().dtypes = {kFloat32};  // It decomposes.
  }
  for (size_t i = 0, count = rows.size(); i < count; ++i)
    rows.push_back({rows[i].op, OfferFused, true, rows[i].dtypes});
  for (const std::string_view op : kByteOps) rows.push_back({op, OfferBlocked, true});
  rows.insert(rows.end(),
              {AnyDType("Select", OfferBlocked, true), AnyDType("SelectV2", OfferBlocked, true)});
  return rows;
}

}  // namespace

std::span<const CpuKernels> ElementwiseKernels() {
  static const auto* const rows = new std::vector<CpuKernels>(Rows());
  return *rows;
}

}  // namespace weir::cpu
