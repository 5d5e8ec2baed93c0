// The kernel of every op that is a CopyPlan.

#include <algorithm>
#include <cstring>
#include <vector>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/copy_loops.h"
#include "weir/ops/geometry/copy_plan.h"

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
      : CopyKernel(problem, pool, std::vector{plan_for(problem)}) {}
  CopyKernel(const Problem& problem, ThreadPool& pool,
             std::vector<CopyPlan> (*plans_for)(const Problem&))
      : CopyKernel(problem, pool, plans_for(problem)) {}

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
    int output;
  };

  // One plan for each output.
  CopyKernel(const Problem& problem, ThreadPool& pool, const std::vector<CopyPlan>& plans)
      : pool_(pool), size_(SizeOf(problem.output(0).dtype)) {
    CopyPlan all;
    int64_t count = 0;
    for (int output = 0; output < std::ssize(plans); ++output) {
      for (StridedCopy copy : plans[output].copies) {
        all.copies.push_back(copy);
        count += copy.loops.size();
        const Loop whole = TakeWholeLoop(copy.loops);
        const CopyLoop loop = FindCopyLoop(problem.output(0).dtype, copy.loops.inner(), whole);
        pieces_.push_back({std::move(copy), whole, loop, output});
      }
    }
    threads_ = SplitByBytes(pool, count, 2 * size_);
    needs_.unread_inputs = all.UnreadInputs(problem);
  }

  void Copy(const KernelArgs& args, const Piece& piece, int64_t begin, int64_t end) const {
    const StridedCopy& copy = piece.copy;
    copy.loops.ForEachRun(begin, end, [&](int64_t, Offsets at, int64_t count) {
      piece.loop(At(args.inputs[copy.input], copy.start[0] + at[0], size_),
                 At(args.outputs[piece.output], copy.start[1] + at[1], size_),
                 {count, copy.loops.inner().strides}, piece.whole);
    });
  }

  ThreadPool& pool_;
  int64_t size_;
  WorkSplit threads_;
  std::vector<Piece> pieces_;
};

class UnsliceKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:unslice";

  UnsliceKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        clearing_(SplitByBytes(
            pool, problem.output(0).shape.num_elements() * SizeOf(problem.output(0).dtype), 1)),
        copy_(problem, pool, CopyPlan::OfStridedSliceGrad) {
    needs_ = copy_.needs();
  }

  Status Run(const KernelArgs& args) const override {
    clearing_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      std::memset(At(args.outputs[0], begin, 1), 0, end - begin);
    });
    return copy_.Run(args);
  }

 private:
  ThreadPool& pool_;
  WorkSplit clearing_;
  CopyKernel copy_;
};

class PlaceKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:place";

  PlaceKernel(const Problem& problem, ThreadPool& pool) : copy_(problem, pool, PlanFor) {
    if (InPlace(problem)) needs_.overwritten_input = 0;
  }

  Status Run(const KernelArgs& args) const override { return copy_.Run(args); }

 private:
  static bool InPlace(const Problem& problem) {
    return problem.num_inputs == 2 && std::ranges::count(problem.expiring, 0) != 0;
  }
  static CopyPlan PlanFor(const Problem& problem) {
    return CopyPlan::OfPlace(problem, problem.num_inputs == 2 && !InPlace(problem));
  }

  CopyKernel copy_;
};

constexpr CpuKernels kCopyRows[] = {
    AnyDType("BatchToSpaceND", Offer<CopyKernel, CopyPlan::OfBatchToSpace>),
    AnyDType("Bitcast", Offer<CopyKernel, CopyPlan::OfBitcast>),
    AnyDType("BroadcastTo", Offer<CopyKernel, CopyPlan::OfBroadcastTo>),
    AnyDType("ConcatV2", Offer<CopyKernel, CopyPlan::OfConcat>),
    AnyDType("DepthToSpace", Offer<CopyKernel, CopyPlan::OfDepthToSpace>),
    AnyDType("Fill", Offer<CopyKernel, CopyPlan::OfFill>),
    AnyDType("MirrorPad", Offer<CopyKernel, CopyPlan::OfMirrorPad>),
    AnyDType("Pack", Offer<CopyKernel, CopyPlan::OfPack>),
    AnyDType("PadV2", Offer<CopyKernel, CopyPlan::OfPad>),
    AnyDType("ReverseV2", Offer<CopyKernel, CopyPlan::OfReverse>),
    AnyDType("Roll", Offer<CopyKernel, CopyPlan::OfRoll>),
    AnyDType("Slice", Offer<CopyKernel, CopyPlan::OfSlice>),
    AnyDType("SpaceToDepth", Offer<CopyKernel, CopyPlan::OfSpaceToDepth>),
    AnyDType("Split", Offer<CopyKernel, CopyPlan::OfSplit>),
    AnyDType("SplitV", Offer<CopyKernel, CopyPlan::OfSplit>),
    AnyDType("StridedSlice", Offer<CopyKernel, CopyPlan::OfStridedSlice>),
    AnyDType("StridedSliceGrad", Offer<UnsliceKernel>),
    AnyDType("Tile", Offer<CopyKernel, CopyPlan::OfTile>),
    AnyDType("Transpose", Offer<CopyKernel, CopyPlan::OfTranspose>),
    AnyDType("Unpack", Offer<CopyKernel, CopyPlan::OfSplit>),
    AnyDType("_Place", Offer<PlaceKernel>),
    AnyDType("_SpaceToBatch", Offer<CopyKernel, CopyPlan::OfSpaceToBatch>),
    AnyDType("_Regroup", Offer<CopyKernel, CopyPlan::OfRegroup>),
};

}  // namespace

std::span<const CpuKernels> CopyKernels() { return kCopyRows; }

}  // namespace weir::cpu
