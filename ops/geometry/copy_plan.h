// The ops that only move elements, each as a few strided copies. A device needs one kernel for all.

#ifndef WEIR_OPS_GEOMETRY_COPY_PLAN_H_
#define WEIR_OPS_GEOMETRY_COPY_PLAN_H_

#include <vector>

#include "weir/core/problem.h"
#include "weir/ops/geometry/loop_nest.h"

namespace weir {

// Copies from one input to the output. Offsets and strides are the input's and then the output's.
// The loops are in the output's order.
struct StridedCopy {
  int input = 0;
  Offsets start = {0, 0};
  LoopNest loops;
};

// Together the copies write each element of the output once. None of them is empty.
struct CopyPlan {
  std::vector<StridedCopy> copies;

  static CopyPlan OfBatchToSpace(const Problem& problem);
  static CopyPlan OfBitcast(const Problem& problem);  // In elements of the output.
  static CopyPlan OfBroadcastTo(const Problem& problem);
  static CopyPlan OfConcat(const Problem& problem);
  static CopyPlan OfDepthToSpace(const Problem& problem);
  static CopyPlan OfFill(const Problem& problem);
  static CopyPlan OfMirrorPad(const Problem& problem);
  static CopyPlan OfPack(const Problem& problem);
  static CopyPlan OfPad(const Problem& problem);  // PadV2.
  static CopyPlan OfReverse(const Problem& problem);
  static CopyPlan OfRoll(const Problem& problem);
  static CopyPlan OfRegroup(const Problem& problem);
  static CopyPlan OfSlice(const Problem& problem);
  static CopyPlan OfSpaceToBatch(const Problem& problem);  // _SpaceToBatch.
  static CopyPlan OfSpaceToDepth(const Problem& problem);
  static CopyPlan OfStridedSlice(const Problem& problem);
  static CopyPlan OfTile(const Problem& problem);
  static CopyPlan OfTranspose(const Problem& problem);

  // This one writes only the slice, and leaves the rest of the output to be cleared.
  static CopyPlan OfStridedSliceGrad(const Problem& problem);

  // Without `with_others` this writes only the placed channels, for an output that has the others.
  static CopyPlan OfPlace(const Problem& problem, bool with_others);

  // For Split, SplitV and Unpack: a plan for each output.
  static std::vector<CopyPlan> OfSplit(const Problem& problem);

  // For KernelNeeds: the inputs that no copy reads.
  std::vector<int> UnreadInputs(const Problem& problem) const;
};

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_COPY_PLAN_H_
