#include "weir/ops/fused/classifier_loss.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/loss.h"
#include "weir/ops/matmul.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/positional.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scan.h"

namespace weir {
namespace {

using Classifier = ClassifierLossParams;

Params ParseClassifierLoss(AttrReader& attrs) {
  return Params::Of(Classifier{
      attrs.Get<bool>("transposed"),
      attrs.Get<float>("smoothing"),
      {attrs.Get<bool>("of_x"), attrs.Get<bool>("of_weights"), attrs.Get<bool>("of_bias")}});
}

Status InferClassifierLoss(Inference& node) {
  const auto& params = node.params<Classifier>();
  WEIR_ASSIGN_OR_RETURN(const Shape weights, Merge(node.shape(Classifier::kWeights), {kAny, kAny}));
  WEIR_ASSIGN_OR_RETURN(const Shape x,
                        Merge(node.shape(Classifier::kX), {kAny, weights[params.transposed]}));
  WEIR_RETURN_IF_ERROR(
      Merge(node.shape(Classifier::kBias), {weights[!params.transposed]}).status());
  for (const int input : {Classifier::kLabels, Classifier::kShares}) {
    if (!node.shape(input).CompatibleWith({x[0]}))
      return InvalidArgument("the labels must have the shape ", Shape{x[0]}, ", one for each row");
  }
  node.AddOutput(kFloat32, {});
  for (int i = 0; i < 3; ++i) node.AddOutput(kFloat32, params.slopes[i] ? node.shape(i) : Shape{0});
  return {};
}

std::vector<Output> DecomposeClassifierLoss(const Node& node) {
  const auto& [transposed, smoothing, slopes] = node.params.as<Classifier>();
  const Output x = node.input(Classifier::kX), weights = node.input(Classifier::kWeights),
               labels = node.input(Classifier::kLabels);
  const Output logits =
      BiasAdd(MatMul(x, weights, {.transpose_b = transposed}), node.input(Classifier::kBias));
  const Output classes = SizeAlong(logits, 1),
               shares = ExpandDims(node.input(Classifier::kShares), 1);
  Output errors = SparseSoftmaxCrossEntropyWithLogits(logits, labels).backprop;
  if (smoothing != 0)
    errors = errors + (OneHot(labels, classes, 1.0, 0.0) - 1 / Cast(classes, kFloat32)) * smoothing;
  errors = Select(Equal(shares, 0), 0, errors * shares);
  std::vector<Output> results = {
      SumOfCrossEntropies(logits, labels, node.input(Classifier::kShares), smoothing),
      MatMul(errors, weights, {.transpose_b = !transposed}),
      MatMul(transposed ? errors : x, transposed ? x : errors, {.transpose_a = true}),
      Sum(errors, 0)};
  for (int i = 0; i < 3; ++i) {
    if (!slopes[i]) results[i + 1] = Const(GraphOf(x), Tensor::Zeros(kFloat32, {0}));
  }
  return results;
}

std::vector<Output> ClassifierLossGradient(const Backward& op) {
  if (op.reached(1) || op.reached(2) || op.reached(3) || op.wanted(Classifier::kShares))
    return ThroughDecomposition(op);
  return EachWanted(op, [&](int i) { return op.y(i + 1) * op.dy(); });
}

constexpr OpDef kClassifierLossOp = {
    .name = "_ClassifierLoss",
    .schema =
        "x: float32, weights: float32, bias: float32, labels: int64, shares: float32 -> loss: "
        "float32, dx: float32, dweights: float32, dbias: float32; "
        "transposed: bool, smoothing: float, of_x: bool, of_weights: bool, of_bias: bool",
    .parse = ParseClassifierLoss,
    .infer = InferClassifierLoss,
    .decompose = DecomposeClassifierLoss,
    .gradient = ClassifierLossGradient};

}  // namespace

std::vector<Output> ClassifierLoss(const ClassifierOperands& operands,
                                   const ClassifierLossParams& params) {
  const auto& [x, weights, bias, labels, shares] = operands;
  return AllOutputs(AddNode(kClassifierLossOp, {x, weights, bias, labels, shares},
                            {{"transposed", params.transposed},
                             {"smoothing", params.smoothing},
                             {"of_x", params.slopes[0]},
                             {"of_weights", params.slopes[1]},
                             {"of_bias", params.slopes[2]}}),
                    4);
}

Output SumOfCrossEntropies(const Output& logits, const Output& labels, const Output& shares,
                           double smoothing) {
  Output losses = SparseSoftmaxCrossEntropyWithLogits(logits, labels).loss;
  if (smoothing != 0) losses = losses * (1 - smoothing) - Mean(LogSoftmax(logits), 1) * smoothing;
  return Sum(Select(Equal(shares, 0), 0, losses * shares), 0);
}

}  // namespace weir
