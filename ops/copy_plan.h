// The ops that only move elements, each as a few strided copies. A device needs one kernel for all.

#ifndef WEIR_OPS_COPY_PLAN_H_
#define WEIR_OPS_COPY_PLAN_H_

#include <vector>

#include "weir/core/problem.h"
#include "weir/ops/loop_nest.h"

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

  static CopyPlan OfConcat(const Problem& problem);
  static CopyPlan OfPack(const Problem& problem);
  static CopyPlan OfPad(const Problem& problem);  // PadV2.
  static CopyPlan OfSlice(const Problem& problem);
  static CopyPlan OfStridedSlice(const Problem& problem);
  static CopyPlan OfTranspose(const Problem& problem);

  // For KernelNeeds: the inputs that no copy reads.
  std::vector<int> UnreadInputs(const Problem& problem) const;
};

}  // namespace weir

#endif  // WEIR_OPS_COPY_PLAN_H_
