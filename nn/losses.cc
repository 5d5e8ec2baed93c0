#include "weir/nn/losses.h"

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/nn/shapes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/logic.h"
#include "weir/ops/loss.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scan.h"

namespace weir::nn {
namespace {

Output MeanOfAll(const Output& x) { return Mean(x, AllAxes(x)); }

// Subtraction would broadcast [n,1] against [n], and quietly give a wrong loss. AddN refuses.
Output Difference(const Output& a, const Output& b) { return AddN({a, -b}); }

// One integer for each row of the logits, as a vector.
Output LabelsOfRows(const Output& logits, const Output& labels) {
  const Shape shape = logits.shape();
  const Output checked =
      shape.rank() < 1 ? labels : EnsureShape(labels, AxesOf(shape, 0, shape.rank() - 1));
  return Reshape(kIndices.contains(labels.dtype()) ? checked : Cast(checked, kInt64), {-1});
}

Output LogitRows(const Output& logits) {
  return LastSize(logits) != kAny ? AsRows(logits) : EnsureShape(logits, {kAny, kAny});
}

}  // namespace

Output SoftmaxCrossEntropy(const Output& logits, const Output& labels) {
  if (kFloats.contains(labels.dtype())) {
    const Output probabilities = LogitRows(EnsureShape(labels, logits.shape()));
    return Mean(SoftmaxCrossEntropyWithLogits(LogitRows(logits), probabilities).loss, 0);
  }
  const Output classes = LabelsOfRows(logits, labels);
  return Mean(SparseSoftmaxCrossEntropyWithLogits(LogitRows(logits), classes).loss, 0);
}

Output Accuracy(const Output& logits, const Output& labels) {
  const Output classes = kFloats.contains(labels.dtype()) ? ArgMax(labels, -1) : labels;
  const Output error =
      Difference(ArgMax(LogitRows(logits), 1), Cast(LabelsOfRows(logits, classes), kInt64));
  return Mean(Cast(Equal(error, 0), kFloat32), 0);
}

// softplus(x) - x p, which is finite for any logit.
Output SigmoidCrossEntropy(const Output& logits, const Output& probabilities) {
  return MeanOfAll(
      Difference(Softplus(logits), logits * EnsureShape(probabilities, logits.shape())));
}

Output MeanSquaredError(const Output& predictions, const Output& targets) {
  return MeanOfAll(Square(Difference(predictions, targets)));
}

Output MeanAbsoluteError(const Output& predictions, const Output& targets) {
  return MeanOfAll(Abs(Difference(predictions, targets)));
}

Output Huber(const Output& predictions, const Output& targets, double delta) {
  if (!(delta > 0)) return Output(InvalidArgument("Huber: delta, ", delta, ", must be above 0"));
  const Output error = Abs(Difference(predictions, targets));
  const Output within = Minimum(error, delta);
  return MeanOfAll(within * (error - within * 0.5));
}

}  // namespace weir::nn
