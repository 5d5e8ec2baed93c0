#include "weir/ops/loss.h"

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"

namespace weir {
namespace {

// Halves are widened first, and the wide node is then lowered, so that only the result is rounded.
bool AwaitsWidening(const Node& node) { return kHalves.contains(node.inputs[0].dtype()); }

Result<Shape> ScalarShape(const Inference& /*node*/) { return Shape(); }

std::vector<Output> LowerL2Loss(const Node& node) {
  if (AwaitsWidening(node)) return {};
  return {SumOfAll(Square(node.input(0))) * 0.5};
}

std::vector<Output> L2LossGradient(const Backward& op) { return {op.x() * op.dy()}; }

Status AddLossAndBackprop(Inference& node, const Shape& logits) {
  const Result<Shape> matrix = Merge(logits, {kAny, kAny});
  if (!matrix.ok()) return InvalidArgument("the logits must be a matrix");
  node.AddOutput(node.dtype(0), {(*matrix)[0]});
  node.AddOutput(node.dtype(0), *matrix);
  return {};
}

Status InferCrossEntropy(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, BroadcastShape(node));
  return AddLossAndBackprop(node, shape);
}

std::vector<Output> ComposeCrossEntropy(const Node& node) {
  Output logits = node.input(0);
  const Output labels = node.input(1);
  const Shape shape = logits.shape();
  if (shape.rank() != 2 || shape[1] <= 1) {  // The classes may have to broadcast.
    logits = BroadcastTo(logits, BroadcastArgs(ShapeOf(logits, kInt64), ShapeOf(labels, kInt64)));
  }
  const Shape matrix = {kAny, kAny};
  return {-Sum(EnsureShape(LogSoftmax(logits) * labels, matrix), 1),
          EnsureShape(Softmax(logits) - labels, matrix)};
}

std::vector<Output> LowerCrossEntropy(const Node& node) {
  if (AwaitsWidening(node)) return {};
  return ComposeCrossEntropy(node);
}

// The second output would serve only for labels whose rows sum to 1.
std::vector<Output> CrossEntropyGradient(const Backward& op) {
  return Through(op, ComposeCrossEntropy);
}

Status InferSparseCrossEntropy(Inference& node) {
  const Shape &logits = node.shape(0), &labels = node.shape(1);
  if (logits.rank() == 2 && !labels.CompatibleWith({logits[0]})) {
    return InvalidArgument("the labels must have the shape ", Shape{logits[0]},
                           ", one for each row");
  }
  if (logits.rank() == 2 && logits[1] == 0) return InvalidArgument("there are no classes");
  return AddLossAndBackprop(node, logits);
}

// The second output is the loss's gradient, so a second derivative comes back through it.
std::vector<Output> SparseCrossEntropyGradient(const Backward& op) {
  std::vector<Output> terms;
  if (op.reached(0)) terms.push_back(op.y(1) * ExpandDims(op.dy(0), 1));
  if (op.reached(1)) terms.push_back(SoftmaxGrad(Softmax(op.x()), op.dy(1)));
  return {terms.size() == 1 ? terms[0] : AddN(terms)};
}

constexpr OpDef kLossOps[] = {
    {.name = "L2Loss",
     .schema = {"t: T -> output: T", kFloats},
     .infer = InferWithShape<ScalarShape>,
     .lower = LowerL2Loss,
     .gradient = L2LossGradient},
    {.name = "SoftmaxCrossEntropyWithLogits",
     .schema = {"features: T, labels: T -> loss: T, backprop: T", kFloats},
     .infer = InferCrossEntropy,
     .lower = LowerCrossEntropy,
     .gradient = CrossEntropyGradient},
    {.name = "SparseSoftmaxCrossEntropyWithLogits",
     .schema = {"features: T, labels: Tlabels -> loss: T, backprop: T; Tlabels: type = int64",
                kFloats},
     .infer = InferSparseCrossEntropy,
     .gradient = SparseCrossEntropyGradient},
};

CrossEntropy AddCrossEntropy(const OpDef& op, const Input& logits, const Input& labels) {
  const std::vector<Output> outputs = AllOutputs(AddNode(op, {logits, labels}), 2);
  return {outputs[0], outputs[1]};
}

consteval const OpDef& LossOp(std::string_view name) { return OpNamed(kLossOps, name); }

}  // namespace

std::span<const OpDef> LossOps() { return kLossOps; }

Output L2Loss(const Input& x) { return AddNode(LossOp("L2Loss"), {x}); }

CrossEntropy SoftmaxCrossEntropyWithLogits(const Input& logits, const Input& labels) {
  return AddCrossEntropy(LossOp("SoftmaxCrossEntropyWithLogits"), logits, labels);
}

CrossEntropy SparseSoftmaxCrossEntropyWithLogits(const Input& logits, const Input& labels) {
  return AddCrossEntropy(LossOp("SparseSoftmaxCrossEntropyWithLogits"), logits, labels);
}

}  // namespace weir
