// Each of these is a scalar: the mean over all the examples.

#ifndef WEIR_NN_LOSSES_H_
#define WEIR_NN_LOSSES_H_

#include <cstdint>
#include <optional>

#include "weir/graph/output.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

struct CrossEntropyOptions {
  // Rows with this integer label, such as padding, do not count. If none does, the loss is zero.
  std::optional<int64_t> ignored_label;
  double smoothing =
      0;  // The share of each label's probability that is spread over all the classes.
};

// The classes are the last axis of `logits`. `labels` has one integer for each row, or the logits'
// dtype and shape for probabilities.
//
// If the logits are those of a product with many classes, and the labels are integers, a run
// computes them a block at a time together with the loss and its gradients.
Output SoftmaxCrossEntropy(const Output& logits, const Output& labels,
                           const CrossEntropyOptions& options = {});

// The share of the rows whose greatest logit is that of their label, as a float32.
Output Accuracy(const Output& logits, const Output& labels);

// The two arguments of these have one shape: they do not broadcast.
Output SigmoidCrossEntropy(const Output& logits, const Output& probabilities);
Output MeanSquaredError(const Output& predictions, const Output& targets);
Output MeanAbsoluteError(const Output& predictions, const Output& targets);
// Half the square of an error up to `delta`, and linear beyond it.
Output Huber(const Output& predictions, const Output& targets, double delta = 1);

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_LOSSES_H_
