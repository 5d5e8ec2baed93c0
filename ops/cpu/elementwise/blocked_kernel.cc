#include "weir/ops/cpu/elementwise/blocked_kernel.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "weir/ops/cpu/elementwise/elementwise_step.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/copy_loops.h"
#include "weir/ops/geometry/broadcast.h"
#include "weir/ops/geometry/loop_nest.h"

namespace weir::cpu {
namespace {

// Elements. Several blocks fit in L1, and yet each call of a loop is worth its cost.
constexpr int64_t kBlock = 512;

// One operand of a step, and the way to have a block of it in one dense run.
class Source {
 public:
  // The result of the step before.
  Source() = default;

  // `scratch_bytes` is what a thread needs so far, and grows by what this needs.
  Source(int input, DType dtype, LoopNest nest, bool loop_repeats_it, int64_t& scratch_bytes)
      : input_(input), size_(SizeOf(dtype)), buffer_(scratch_bytes) {
    const std::span<const Loop> loops = nest.loops();
    period_ = nest.inner().strides[0] == 0 ? 1 : nest.inner().size;
    if (loops.size() == 1 && period_ == nest.size()) {
      kind_ = Kind::kDense;
    } else if (loop_repeats_it) {
      kind_ = Kind::kScalar;
    } else {
      const bool repeats = loops.size() == 1 || (loops.size() == 2 && loops[0].strides[0] == 0);
      kind_ = repeats && period_ <= kBlock ? Kind::kPeriodic : Kind::kGathered;
      scratch_bytes += 2 * kBlock * size_;
      total_ = nest.size();
      row_ = nest.RemoveInner();
      copy_rows_ = FindCopyLoop(dtype, nest.inner(), row_);
      copy_part_ = FindCopyLoop(dtype, row_, Loop());
      rows_ = std::move(nest);
    }
  }

  // Each thread calls this before its first block.
  void Begin(const KernelArgs& args, void* scratch) const {
    if (kind_ == Kind::kPeriodic) Gather(args, scratch, 0, std::min(kBlock + period_, total_));
  }

  const void* Block(const KernelArgs& args, void* scratch, const void* previous, int64_t first,
                    int64_t count) const {
    // clang-format off
    switch (kind_) {
      case Kind::kPrevious: return previous;
      case Kind::kDense:    return At(args.inputs[input_], first, size_);
      case Kind::kScalar:   return args.inputs[input_];
      case Kind::kPeriodic: return At(At(scratch, buffer_, 1), first % period_, size_);
      default:              return Gather(args, scratch, first, first + count);
    }
    // clang-format on
  }

 private:
  enum class Kind : uint8_t {
    kPrevious,
    kDense,
    kScalar,
    kPeriodic,  // It repeats within a block, so one stretch of it serves every block.
    kGathered,  // Any other broadcast, copied out for each block.
  };

  // Copies out the elements for positions [begin, end) of the result.
  const void* Gather(const KernelArgs& args, void* scratch, int64_t begin, int64_t end) const {
    void* buffer = At(scratch, buffer_, 1);
    for (int64_t next = begin; next < end;) {
      const int64_t row = next / row_.size, column = next % row_.size;
      const int64_t whole_rows = column == 0 ? (end - next) / row_.size : 0;
      const int64_t part = std::min(end - next, row_.size - column);
      rows_->ForEachRun(
          row, row + std::max<int64_t>(whole_rows, 1), [&](int64_t, Offsets at, int64_t count) {
            const void* from = At(args.inputs[input_], at[0] + column * row_.strides[0], size_);
            void* to = At(buffer, next - begin, size_);
            if (whole_rows > 0) {
              copy_rows_(from, to, {count, rows_->inner().strides}, row_);
            } else {
              copy_part_(from, to, {part, row_.strides}, Loop());
            }
            next += count * part;
          });
    }
    return buffer;
  }

  Kind kind_ = Kind::kPrevious;
  int input_ = 0;
  int64_t size_ = 0;
  int64_t buffer_ = 0;  // Its offset in a thread's scratch.
  int64_t period_ = 1;
  int64_t total_ = 0;
  Loop row_;
  std::optional<LoopNest> rows_;
  CopyLoop copy_rows_ = nullptr;
  CopyLoop copy_part_ = nullptr;
};

// One operation. It has one of the four loops, and as many sources as that has operands.
struct Step {
  UnaryLoop unary = nullptr;
  BinaryLoop binary = nullptr;
  SelectLoop select = nullptr;
  ByteStep bytes;
  float alpha = 0;
  std::vector<Source> sources;
};

bool IsSelect(const Operation& operation) {
  return operation.op == "Select" || operation.op == "SelectV2";
}

bool CanBlock(const Problem& problem, const Operation& operation) {
  // A smaller result in mid-chain would be computed again for each element that it is broadcast to.
  const int64_t count = problem.output(0).shape.num_elements();
  const DType dtype = problem.operands[operation.inputs[0]].dtype;
  if (problem.operands[operation.outputs[0]].shape.num_elements() != count || dtype == kString) {
    return false;
  }
  if (ByteStepOf(operation)) return true;
  if (operation.inputs.size() == 1) return UnaryLoopOf(problem, operation) != nullptr;
  return IsSelect(operation) || (BinaryLoopOf(problem, operation, Repeated::kNeither) != nullptr &&
                                 FindOperandCheck(operation.op, dtype) == nullptr);
}

class BlockedKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:blocked";

  BlockedKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        y_size_(SizeOf(problem.output(0).dtype)),
        split_(SplitByBytes(pool, problem.output(0).shape.num_elements(),
                            (std::ssize(problem.operations) + 1) * sizeof(float))) {
    for (const Operation& operation : problem.operations) AddStep(problem, operation);
    needs_.scratch_bytes = split_.parts() * scratch_bytes_;
    needs_.overwritten_input = OverwritableInput(problem);
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      void* scratch = At(args.scratch, part, scratch_bytes_);
      for (const Step& step : steps_) {
        for (const Source& source : step.sources) source.Begin(args, scratch);
      }
      for (int64_t first = begin; first < end; first += kBlock) {
        RunBlock(args, scratch, first, std::min(kBlock, end - first));
      }
    });
    return {};
  }

 private:
  // The scratch starts with two buffers, which the steps write to in turn.
  static constexpr int64_t kResultBytes = kBlock * sizeof(double);

  void AddStep(const Problem& problem, const Operation& operation) {
    const Operand& result = problem.operands[operation.outputs[0]];
    Step& step = steps_.emplace_back();
    step.bytes = ByteStepOf(operation);
    Repeated repeated = Repeated::kNeither;
    for (int i = 0; i < std::ssize(operation.inputs); ++i) {
      const int input = operation.inputs[i];
      if (input >= problem.num_inputs) {
        step.sources.emplace_back();
        continue;
      }
      const Shape shape = BroadcastingShape(problem, operation, i);
      const bool scalar = !step.bytes && operation.inputs.size() == 2 &&
                          shape.num_elements() == 1 && result.shape.num_elements() > 1;
      if (scalar) repeated = i == 0 ? Repeated::kFirst : Repeated::kSecond;
      LoopNest nest(result.shape, StridesOf(shape, result.shape.rank()), StridesOf(result.shape));
      step.sources.emplace_back(input, problem.input(input).dtype, std::move(nest), scalar,
                                scratch_bytes_);
    }
    if (step.bytes) return;
    if (IsSelect(operation)) {
      step.select = FindSelectLoop(result.dtype);
    } else if (operation.inputs.size() == 2) {
      step.binary = BinaryLoopOf(problem, operation, repeated);
    } else {
      step.unary = UnaryLoopOf(problem, operation);
      step.alpha = AlphaOf(operation);
    }
  }

  void RunBlock(const KernelArgs& args, void* scratch, int64_t first, int64_t count) const {
    const void* previous = nullptr;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      const auto x = [&](int k) {
        return step.sources[k].Block(args, scratch, previous, first, count);
      };
      void* y = i + 1 == steps_.size() ? At(args.outputs[0], first, y_size_)
                                       : At(scratch, i % 2, kResultBytes);
      if (step.unary != nullptr) step.unary(x(0), y, count, step.alpha);
      if (step.binary != nullptr) step.binary(x(0), x(1), y, count);
      if (step.select != nullptr) step.select(x(0), x(1), x(2), y, count);
      if (step.bytes) step.bytes(x(0), step.sources.size() == 2 ? x(1) : nullptr, y, count);
      previous = y;
    }
  }

  ThreadPool& pool_;
  int64_t y_size_;
  WorkSplit split_;
  std::vector<Step> steps_;
  int64_t scratch_bytes_ = 2 * kResultBytes;  // For each thread.
};

}  // namespace

void OfferBlocked(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  // A tensor within one block is in L1 anyway, and the plain kernels start sooner.
  const bool small = problem.output(0).shape.num_elements() <= kBlock;
  const Operation& first = problem.operations[0];
  if (small && (problem.operations.size() > 1 || (!IsSelect(first) && !ByteStepOf(first)))) return;
  const auto can_block = [&](const Operation& operation) { return CanBlock(problem, operation); };
  if (std::ranges::all_of(problem.operations, can_block))
    Offer<BlockedKernel>(problem, pool, candidates);
}

}  // namespace weir::cpu
