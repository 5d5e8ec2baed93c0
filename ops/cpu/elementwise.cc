// Broadcasting and threading around the loops of elementwise_loops.h.

#include "weir/ops/elementwise.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "weir/ops/cpu/cast_loops.h"
#include "weir/ops/cpu/elementwise_loops.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/loop_nest.h"
#include "weir/ops/params.h"

namespace weir::cpu {
namespace {

// Writing over an input that is like the output touches less of the cache.
std::optional<int> OverwritableInput(const Problem& problem) {
  const Operand& output = problem.output(0);
  for (const int i : problem.expiring) {
    const Operand& input = problem.input(i);
    if (input.dtype == output.dtype && input.shape.num_elements() == output.shape.num_elements()) {
      return i;
    }
  }
  return std::nullopt;
}

class UnaryKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:unary";

  UnaryKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        loop_(LoopFor(problem)),
        alpha_(problem.op() == "LeakyRelu" ? problem.params<LeakyReluOptions>().alpha : 0),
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
  static UnaryLoop LoopFor(const Problem& problem) {
    const DType dtype = problem.input(0).dtype;
    if (problem.op() != "Cast") return FindUnaryLoop(problem.op(), dtype);
    const auto& cast = problem.params<CastParams>();
    return FindCastLoop(dtype, cast.dtype, cast.truncate);
  }

  ThreadPool& pool_;
  UnaryLoop loop_;
  float alpha_;
  int64_t x_size_;
  int64_t y_size_;
  WorkSplit split_;
};

// What the three ways to walk a binary op's operands share. The strides of `nest` are theirs, and
// the output is dense.
class BinaryKernel : public Kernel {
 public:
  BinaryKernel(const Problem& problem, ThreadPool& pool, LoopNest nest)
      : pool_(pool),
        loop_(FindBinaryLoop(problem.op() == "BiasAdd" ? "AddV2" : problem.op(),
                             problem.output(0).dtype, RepeatedIn(nest.inner()))),
        size_(SizeOf(problem.output(0).dtype)),
        split_(SplitByBytes(pool, nest.size(), 2 * size_)),
        nest_(std::move(nest)) {
    needs_.overwritten_input = OverwritableInput(problem);
  }

 protected:
  void Apply(const KernelArgs& args, int64_t first, Offsets at, int64_t count) const {
    loop_(At(args.inputs[0], at[0], size_), At(args.inputs[1], at[1], size_),
          At(args.outputs[0], first, size_), count);
  }

  ThreadPool& pool_;
  BinaryLoop loop_;
  int64_t size_;
  WorkSplit split_;
  LoopNest nest_;

 private:
  static Repeated RepeatedIn(const Loop& inner) {
    if (inner.strides[0] == inner.strides[1]) return Repeated::kNeither;
    return inner.strides[0] == 0 ? Repeated::kFirst : Repeated::kSecond;
  }
};

// Each operand has the output's shape or is one element, so there are no indices to keep.
class FlatKernel final : public BinaryKernel {
 public:
  using BinaryKernel::BinaryKernel;

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      Apply(args, begin, {begin * strides_[0], begin * strides_[1]}, end - begin);
    });
    return {};
  }

 private:
  Offsets strides_ = nest_.inner().strides;
};

class BroadcastKernel final : public BinaryKernel {
 public:
  using BinaryKernel::BinaryKernel;

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      nest_.ForEachRun(begin, end, [&](int64_t first, Offsets at, int64_t count) {
        Apply(args, first, at, count);
      });
    });
    return {};
  }
};

// One operand is a short row that many rows of the other share, as a scale for each of 3 channels
// is. Copies of it, side by side, let one call cover many rows with whole vectors.
class SharedRowKernel final : public BinaryKernel {
 public:
  static bool Suits(const LoopNest& nest, int64_t element_size) {
    if (nest.loops().size() < 2) return false;
    const Loop &row = nest.inner(), &rows = nest.loops().end()[-2];
    return row.strides == Offsets{1, 1} && rows.size >= kLanes &&
           row.size * element_size * kLanes <= kTileBytes;
  }

  SharedRowKernel(const Problem& problem, ThreadPool& pool, LoopNest nest)
      : BinaryKernel(problem, pool, std::move(nest)),
        width_(nest_.RemoveInner().size),
        tile_rows_(kTileBytes / (width_ * size_) / kLanes * kLanes),
        shared_(nest_.inner().strides[0] == 0 ? 0 : 1) {
    split_ = SplitByBytes(pool, nest_.size(), 2 * width_ * size_);
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      nest_.ForEachRun(begin, end, [&](int64_t first, Offsets at, int64_t rows) {
        ApplyToRows(args, first, at, rows);
      });
    });
    return {};
  }

 private:
  static constexpr int64_t kTileBytes = 4096;
  static constexpr int64_t kLanes = 16;  // A multiple of this many rows is whole vectors.

  void ApplyToRows(const KernelArgs& args, int64_t first, Offsets at, int64_t rows) const {
    alignas(64) std::array<std::byte, kTileBytes> tile;
    const int64_t row_bytes = width_ * size_;
    for (int64_t row = 0; row < std::min(rows, tile_rows_); ++row) {
      std::memcpy(&tile[row * row_bytes], At(args.inputs[shared_], at[shared_], size_), row_bytes);
    }
    const int other = 1 - shared_;
    std::array<const void*, 2> operands = {tile.data(), tile.data()};
    for (int64_t row = 0; row < rows; row += tile_rows_) {
      operands[other] = At(args.inputs[other], at[other] + row * width_, size_);
      loop_(operands[0], operands[1], At(args.outputs[0], first + row, row_bytes),
            std::min(rows - row, tile_rows_) * width_);
    }
  }

  int64_t width_;
  int64_t tile_rows_;
  int shared_;  // Which input.
};

template <typename K>
Candidate BinaryCandidate(const char* name, const Problem& problem, ThreadPool& pool,
                          const LoopNest& nest) {
  return {name, [&problem, &pool, nest]() -> Result<std::unique_ptr<Kernel>> {
            return std::make_unique<K>(problem, pool, nest);
          }};
}

void OfferBinary(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const Operand& output = problem.output(0);
  const int rank = output.shape.rank();
  Shape second = problem.input(1).shape;
  if (problem.op() == "BiasAdd" && problem.params<BiasAddOptions>().format == kNCHW) {
    while (second.rank() < rank - 1) second.push_back(1);
  }
  const LoopNest nest(output.shape, StridesOf(problem.input(0).shape, rank),
                      StridesOf(second, rank));
  if (nest.loops().size() == 1) {
    candidates.push_back(BinaryCandidate<FlatKernel>("weir:binary", problem, pool, nest));
    return;
  }
  if (SharedRowKernel::Suits(nest, SizeOf(output.dtype))) {
    candidates.push_back(BinaryCandidate<SharedRowKernel>("weir:shared_row", problem, pool, nest));
  }
  candidates.push_back(BinaryCandidate<BroadcastKernel>("weir:broadcast", problem, pool, nest));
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

std::vector<CpuKernels> Rows() {
  std::vector<CpuKernels> rows = {
      {"AddN", Offer<AddNKernel>}, {"BiasAdd", OfferBinary}, {"Cast", Offer<UnaryKernel>}};
  for (const std::string_view op : UnaryLoopOps()) rows.push_back({op, Offer<UnaryKernel>});
  for (const std::string_view op : BinaryLoopOps()) rows.push_back({op, OfferBinary});
  return rows;
}

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> ElementwiseKernels() {
  static const auto* const rows = new std::vector<CpuKernels>(cpu::Rows());
  return *rows;
}

}  // namespace weir
