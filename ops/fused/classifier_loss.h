// A last product and its cross-entropy as one op, so that the logits never exist whole.

#ifndef WEIR_OPS_FUSED_CLASSIFIER_LOSS_H_
#define WEIR_OPS_FUSED_CLASSIFIER_LOSS_H_

#include <array>
#include <vector>

#include "weir/graph/output.h"

namespace weir {

struct ClassifierLossParams {
  enum Position : uint8_t { kX, kWeights, kBias, kLabels, kShares };

  bool transposed = false;  // Whether the weights are [classes, depth].
  float smoothing = 0;
  // For x, the weights and the bias: whether to give the gradient, or else an empty vector.
  std::array<bool, 3> slopes = {true, true, true};
};

struct ClassifierOperands {
  Output x;        // float32 [rows, depth].
  Output weights;  // [depth, classes].
  Output bias;     // [classes].
  Output labels;   // int64 [rows].
  Output shares;   // [rows]: the factor of each row's loss. One that is zero leaves the row out.
};

// _ClassifierLoss: the scalar sum of the losses, and then its gradients.
std::vector<Output> ClassifierLoss(const ClassifierOperands& operands,
                                   const ClassifierLossParams& params);

// That sum for logits that do exist, with a row for each label.
Output SumOfCrossEntropies(const Output& logits, const Output& labels, const Output& shares,
                           double smoothing);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_CLASSIFIER_LOSS_H_
