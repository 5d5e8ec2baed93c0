// The kernel of every op that is a CopyPlan, and that of Shape.

#include <algorithm>
#include <vector>

#include "weir/ops/copy_plan.h"
#include "weir/ops/cpu/copy_loops.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

// Takes one loop out of `nest`, for a microkernel to run whole within the loop that is then the
// innermost. Threads share only what is left.
Loop TakeWholeLoop(LoopNest& nest) {
  constexpr int64_t kLongRow = 4096;  // Worth a call for itself, and worth sharing.
  const std::span<const Loop> loops = nest.loops();
  const auto dense = std::ranges::find(loops, 1, [](const Loop& loop) { return loop.strides[0]; });
  if (dense != loops.end() && dense != loops.end() - 1 && nest.inner().strides[1] == 1) {
    // A transposition. The loop that reads densely must be beside the one that writes densely.
    // The longer of the two is left for the threads.
    const size_t last = loops.size() - 1;
    nest.MoveInnermost(dense - loops.begin());
    return nest.Remove(loops[last].size < loops[last - 1].size ? last : last - 1);
  }
  return loops.size() == 1 || nest.inner().size >= kLongRow ? Loop() : nest.RemoveInner();
}

class CopyKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:copy";

  CopyKernel(const Problem& problem, ThreadPool& pool, CopyPlan (*plan_for)(const Problem&))
      : pool_(pool),
        size_(SizeOf(problem.output(0).dtype)),
        threads_(SplitByBytes(pool, problem.output(0).shape.num_elements(), 2 * size_)) {
    CopyPlan plan = plan_for(problem);
    needs_.unread_inputs = plan.UnreadInputs(problem);
    for (StridedCopy& copy : plan.copies) {
      const Loop whole = TakeWholeLoop(copy.loops);
      const CopyLoop loop = FindCopyLoop(problem.output(0).dtype, copy.loops.inner(), whole);
      pieces_.push_back({std::move(copy), whole, loop});
    }
  }

  // Each thread takes the same share of every piece, so it stays in one band of the output.
  Status Run(const KernelArgs& args) const override {
    threads_.Run(pool_, [&](int part, int64_t, int64_t) {
      for (const Piece& piece : pieces_) {
        const int64_t size = piece.copy.loops.size(), parts = threads_.parts();
        Copy(args, piece, size * part / parts, size * (part + 1) / parts);
      }
    });
    return {};
  }

 private:
  struct Piece {
    StridedCopy copy;
    Loop whole;
    CopyLoop loop;
  };

  void Copy(const KernelArgs& args, const Piece& piece, int64_t begin, int64_t end) const {
    const StridedCopy& copy = piece.copy;
    copy.loops.ForEachRun(begin, end, [&](int64_t, Offsets at, int64_t count) {
      piece.loop(At(args.inputs[copy.input], copy.start[0] + at[0], size_),
                 At(args.outputs[0], copy.start[1] + at[1], size_),
                 {count, copy.loops.inner().strides}, piece.whole);
    });
  }

  ThreadPool& pool_;
  int64_t size_;
  WorkSplit threads_;
  std::vector<Piece> pieces_;
};

class ShapeKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:shape";

  ShapeKernel(const Problem& problem, ThreadPool& /*pool*/)
      : shape_(problem.input(0).shape), dtype_(problem.output(0).dtype) {
    needs_.unread_inputs = {0};
  }

  Status Run(const KernelArgs& args) const override {
    if (dtype_ == kInt32) {
      std::ranges::copy(shape_, args.output<int32_t>(0));
    } else {
      std::ranges::copy(shape_, args.output<int64_t>(0));
    }
    return {};
  }

 private:
  Shape shape_;
  DType dtype_;
};

constexpr CpuKernels kRows[] = {
    {"ConcatV2", Offer<CopyKernel, CopyPlan::OfConcat>},
    {"Pack", Offer<CopyKernel, CopyPlan::OfPack>},
    {"PadV2", Offer<CopyKernel, CopyPlan::OfPad>},
    {"Shape", Offer<ShapeKernel>},
    {"Slice", Offer<CopyKernel, CopyPlan::OfSlice>},
    {"StridedSlice", Offer<CopyKernel, CopyPlan::OfStridedSlice>},
    {"Transpose", Offer<CopyKernel, CopyPlan::OfTranspose>},
};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> CopyKernels() { return cpu::kRows; }

}  // namespace weir
