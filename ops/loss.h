// Losses, for floating-point dtypes.

#ifndef WEIR_OPS_LOSS_H_
#define WEIR_OPS_LOSS_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// Half the sum of the squares of all the elements.
Output L2Loss(const Input& x);

struct CrossEntropy {
  Output loss;      // One for each row of the logits.
  Output backprop;  // softmax(logits) - labels: the gradient, if each row of labels sums to 1.
};

// `logits` is [batch, classes]. `labels` has the probabilities, and the two broadcast.
CrossEntropy SoftmaxCrossEntropyWithLogits(const Input& logits, const Input& labels);

// `labels` is a vector with the class of each row. One that is out of range is an error.
CrossEntropy SparseSoftmaxCrossEntropyWithLogits(const Input& logits, const Input& labels);

}  // namespace weir

#endif  // WEIR_OPS_LOSS_H_
