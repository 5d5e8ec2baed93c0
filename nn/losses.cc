#include "weir/nn/losses.h"

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/nn/shapes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/classifier_loss.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/loss.h"
#include "weir/ops/matmul.h"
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

struct Classifier {
  Output x;
  Output weights;
  Output bias;
  bool transposed;
};

// The product that gives the logits, if they are so many that it pays not to keep them.
std::optional<Classifier> ClassifierBehind(const Output& logits) {
  constexpr int64_t kFewestClasses = 1024;
  const int64_t classes = LastSize(logits);
  if (classes < kFewestClasses || logits.dtype() != kFloat32) return std::nullopt;
  // It must not skip a node's controls, as they decide which writes the weights have had.
  const auto source = [&](Value value) {
    const auto keeps_rows = [&](const Node& node) {
      return (node.Is("Identity") || node.Is("EnsureShape") || node.Is("Reshape")) &&
             node.controls.empty() && LastSize(node.input(0)) == classes;
    };
    while (keeps_rows(*value.node)) value = value.node->inputs[0];
    return value.node;
  };
  const Node* node = source(GraphAccess::ValueOf(logits));
  Output bias;
  const bool adds =
      node->Is("AddV2") ||
      (node->Is("BiasAdd") &&
       AttrReader(node->attrs).Optional<std::string>("data_format", "NHWC") == "NHWC");
  for (int side = 0; adds && side < 2 && !bias.ok() && node->controls.empty(); ++side) {
    if (node->inputs[side].shape() != Shape{classes}) continue;
    bias = node->input(side);
    node = source(node->inputs[1 - side]);
  }
  if ((!node->Is("MatMul") && !node->Is("BatchMatMulV2")) || !node->controls.empty())
    return std::nullopt;
  const auto [transposes_x, transposed] = node->params.as<MatMulOptions>();
  const Shape& weights = node->inputs[1].shape();
  if (transposes_x || weights.rank() != 2 || weights.num_elements() < 1 ||
      weights[!transposed] != classes || LastSize(node->input(0)) == kAny)
    return std::nullopt;
  return Classifier{node->input(0), node->input(1),
                    bias.ok() ? bias : Const(GraphOf(logits), Tensor::Zeros(kFloat32, {classes})),
                    transposed};
}

}  // namespace

Output SoftmaxCrossEntropy(const Output& logits, const Output& labels,
                           const CrossEntropyOptions& options) {
  const auto& [ignored, smoothing] = options;
  if (!(0 <= smoothing && smoothing <= 1))
    return Output(
        InvalidArgument("SoftmaxCrossEntropy: the smoothing, ", smoothing, ", is not in [0, 1]"));
  const Output rows = LogitRows(logits);
  if (kFloats.contains(labels.dtype())) {
    if (ignored)
      return Output(InvalidArgument("SoftmaxCrossEntropy: only an integer label can be ignored"));
    Output probabilities = LogitRows(EnsureShape(labels, logits.shape()));
    if (smoothing != 0)
      probabilities =
          probabilities + (Mean(probabilities, 1, {.keep_dims = true}) - probabilities) * smoothing;
    return Mean(SoftmaxCrossEntropyWithLogits(rows, probabilities).loss, 0);
  }
  Output classes = LabelsOfRows(logits, labels);
  std::optional<Classifier> last =
      rows.ok() && classes.ok() ? ClassifierBehind(logits) : std::nullopt;
  if (!last && !ignored && smoothing == 0)
    return Mean(SparseSoftmaxCrossEntropyWithLogits(rows, classes).loss, 0);

  classes = InDType(classes, kInt64);
  const Output wide = Widened(rows),
               counts = ignored ? NotEqual(classes, *ignored) : Equal(classes, classes),
               ones = Cast(counts, wide.dtype());
  const Output shares = ones / Maximum(Sum(ones, 0), 1);
  classes = Select(counts, classes, 0);
  Output loss = InDType(SumOfCrossEntropies(wide, classes, shares, smoothing), rows.dtype());
  if (!last || !loss.ok()) return loss;
  const Output fused = ClassifierLoss({AsRows(last->x), last->weights, last->bias, classes, shares},
                                      {last->transposed, static_cast<float>(smoothing)})[0];
  return AddNode(kIdentityNOp, {loss, fused},
                 {{"T", std::vector(2, kFloat32)}, {std::string(kFusedHint), true}});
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
