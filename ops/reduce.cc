#include "weir/ops/reduce.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/axes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"

namespace weir {
namespace {

Params ParseReduction(AttrReader& attrs) {
  return Params::Of(ReduceOptions{.keep_dims = attrs.Optional("keep_dims", false)});
}

Result<Shape> ReducedShape(const Inference& node) {
  const Shape& input = node.shape(0);
  const bool keep_dims = node.params<ReduceOptions>().keep_dims;
  const Tensor* axes = node.value(1);
  if (!input.has_rank()) return input;
  if (axes == nullptr) {
    const int64_t count = node.shape(1).num_elements();
    if (count > input.rank()) {
      return InvalidArgument("it reduces ", count, " axes of an input of rank ", input.rank());
    }
    if (keep_dims) return Shape::UnknownSizes(input.rank());
    return count == kAny ? Shape::UnknownRank() : Shape::UnknownSizes(input.rank() - count);
  }
  WEIR_ASSIGN_OR_RETURN(const std::vector<bool> reduced, MarkAxes(ToIntegers(*axes), input.rank()));
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? 1 : input[axis]);
  }
  return shape;
}

// The sum of narrow integers would overflow, so kernels see only those of 64 bits.
std::vector<Output> LowerMean(const Node& node) {
  const DType dtype = node.inputs[0].dtype();
  if (!kIntegers.contains(dtype) || SizeOf(dtype) == sizeof(int64_t)) return {};
  const Output wide = Cast(node.input(0), kSignedIntegers.contains(dtype) ? kInt64 : kUInt64);
  return {Cast(Mean(wide, node.input(1), node.params.as<ReduceOptions>()), dtype)};
}

Status InferSoftmax(Inference& node) {
  if (node.shape(0).rank() == 0) return InvalidArgument("the logits must have at least 1 axis");
  return InferLikeInput(node);
}

// A reduction's result or its gradient, with axes that broadcast against the input's.
Output WithReducedAxes(const Backward& op, const Output& reduced) {
  if (op.params<ReduceOptions>().keep_dims || op.y().shape().rank() == 0) return reduced;
  const Output axes = ResolvedAxes(op.x(1), op.x());
  return Reshape(reduced,
                 TensorScatterUpdate(SizesOf(op.x()), ExpandDims(axes, 1), OnesLike(axes)));
}

// Reduces any tensor along the op's axes.
template <auto kReduce>
auto Along(const Backward& op) {
  return [&op](const Output& x) { return kReduce(x, op.x(1), {.keep_dims = true}); };
}

Output Spread(const Backward& op, const Output& dy) {
  return BroadcastTo(WithReducedAxes(op, dy), SizesOf(op.x()));
}

std::vector<Output> SumGradient(const Backward& op) { return {Spread(op, op.dy())}; }

std::vector<Output> MeanGradient(const Backward& op) {
  const Output dy = op.dy(), count = Prod(Cast(SizesAlong(op.x(), op.x(1)), kInt64), 0);
  if (!kHalves.contains(dy.dtype())) return {Spread(op, dy / Cast(count, dy.dtype()))};
  // A half may not hold the count.
  return {Spread(op, Cast(Cast(dy, kFloat32) / Cast(count, kFloat32), dy.dtype()))};
}

std::vector<Output> ExtremeGradient(const Backward& op) {
  return {ShareOfExtreme(op.x(), WithReducedAxes(op, op.y()), Along<Sum>(op)) *
          WithReducedAxes(op, op.dy())};
}

std::vector<Output> ProdGradient(const Backward& op) {
  return {ProductOfOthers(op.x(), Along<Prod>(op), Along<Sum>(op)) * WithReducedAxes(op, op.dy())};
}

std::vector<Output> SoftmaxGradient(const Backward& op) { return {SoftmaxGrad(op.y(), op.dy())}; }

std::vector<Output> LogSoftmaxGradient(const Backward& op) {
  return {op.dy() - Exp(op.y()) * Sum(op.dy(), -1, {.keep_dims = true})};
}

constexpr OpDef Reduction(std::string_view name, GradientRule gradient,
                          InputTypes values = {"T", kNumbers, {0, 0}}, Lowering lower = nullptr) {
  return {.name = name,
          .arity = 2,
          .types = {{values, {"Tidx", kIndices, {1, 1}}}},
          .parse = ParseReduction,
          .infer = InferWithShape<ReducedShape>,
          .shape_inputs = {1, 1},
          .traits = {.widens_halves = true},
          .lower = lower,
          .gradient = gradient};
}

constexpr OpDef OverClasses(std::string_view name, GradientRule gradient) {
  return {.name = name,
          .types = {{{"T", kFloats, {0, 0}}}},
          .infer = InferSoftmax,
          .traits = {.widens_halves = true},
          .gradient = gradient};
}

constexpr OpDef kOps[] = {
    Reduction("All", nullptr, {"", {kBool}, {0, 0}}),
    Reduction("Any", nullptr, {"", {kBool}, {0, 0}}),
    Reduction("Max", ExtremeGradient),
    Reduction("Mean", MeanGradient, {"T", kNumbers, {0, 0}}, LowerMean),
    Reduction("Min", ExtremeGradient),
    Reduction("Prod", ProdGradient),
    Reduction("Sum", SumGradient),
    OverClasses("LogSoftmax", LogSoftmaxGradient),
    OverClasses("Softmax", SoftmaxGradient),
};

consteval const OpDef& Op(std::string_view name) { return OpNamed(kOps, name); }

Output Reduce(const OpDef& op, const Input& x, const Input& axes, const ReduceOptions& options) {
  return AddNode(op, {x, axes}, {{"keep_dims", options.keep_dims}});
}

}  // namespace

std::span<const OpDef> ReduceOps() { return kOps; }

Output Sum(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(Op("Sum"), x, axes, options);
}

Output Max(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(Op("Max"), x, axes, options);
}

Output Min(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(Op("Min"), x, axes, options);
}

Output Mean(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(Op("Mean"), x, axes, options);
}

Output Prod(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(Op("Prod"), x, axes, options);
}

Output All(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(Op("All"), x, axes, options);
}

Output Any(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(Op("Any"), x, axes, options);
}

Output LogSoftmax(const Input& logits) { return AddNode(Op("LogSoftmax"), {logits}); }
Output Softmax(const Input& logits) { return AddNode(Op("Softmax"), {logits}); }

Output SoftmaxGrad(const Output& y, const Output& dy) {
  return (dy - Sum(dy * y, -1, {.keep_dims = true})) * y;
}

}  // namespace weir
