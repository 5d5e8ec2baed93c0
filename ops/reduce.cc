#include "weir/ops/reduce.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"

namespace weir {
namespace {

Params ParseReduction(AttrReader& attrs) {
  return Params::Of(ReduceOptions{.keep_dims = attrs.Get<bool>("keep_dims")});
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

std::optional<Size> KeptSize(Sizes& sizes, const Node& node, int axis) {
  return node.inputs[1].constant() && node.inputs[1].constant()->held()
             ? SizeOfFirstInput(sizes, node, axis)
             : std::nullopt;
}

constexpr std::string_view kReduces =
    "input: T, reduction_indices: Tidx -> output: T; keep_dims: bool = false, Tidx: type = int32";
constexpr Schema kOfNumbers = {kReduces, kNumbers};
constexpr Schema kOfSummands = {kReduces, kNumbers | kComplex};
constexpr Schema kOfBools =
    "input: bool, reduction_indices: Tidx -> output: bool; keep_dims: bool = false, Tidx: type = "
    "int32";

constexpr OpDef Reduction(std::string_view name, GradientRule gradient,
                          const Schema& schema = kOfNumbers, Lowering lower = nullptr) {
  return {.name = name,
          .schema = schema,
          .parse = ParseReduction,
          .infer = InferWithShape<ReducedShape>,
          .shape_inputs = {1, 1},
          .size_of = KeptSize,
          .lower = lower,
          .gradient = gradient};
}

constexpr OpDef OverClasses(std::string_view name, std::string_view schema, GradientRule gradient) {
  return {.name = name,
          .schema = {schema, kFloats},
          .infer = InferSoftmax,
          .size_of = SizeOfFirstInput,
          .gradient = gradient};
}

constexpr OpDef kReduceOps[] = {
    Reduction("All", nullptr, kOfBools),
    Reduction("Any", nullptr, kOfBools),
    Reduction("Max", ExtremeGradient),
    Reduction("Mean", MeanGradient, kOfNumbers, LowerMean),
    Reduction("Min", ExtremeGradient),
    Reduction("Prod", ProdGradient),
    Reduction("Sum", SumGradient, kOfSummands),
    OverClasses("LogSoftmax", "logits: T -> logsoftmax: T", LogSoftmaxGradient),
    OverClasses("Softmax", "logits: T -> softmax: T", SoftmaxGradient),
};

consteval const OpDef& ReduceOp(std::string_view name) { return OpNamed(kReduceOps, name); }

Output Reduce(const OpDef& op, const Input& x, const Input& axes, const ReduceOptions& options) {
  return AddNode(op, {x, axes}, {{"keep_dims", options.keep_dims}});
}

}  // namespace

std::span<const OpDef> ReduceOps() { return kReduceOps; }

Output Sum(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(ReduceOp("Sum"), x, axes, options);
}

Output Max(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(ReduceOp("Max"), x, axes, options);
}

Output Min(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(ReduceOp("Min"), x, axes, options);
}

Output Mean(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(ReduceOp("Mean"), x, axes, options);
}

Output Prod(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(ReduceOp("Prod"), x, axes, options);
}

Output All(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(ReduceOp("All"), x, axes, options);
}

Output Any(const Input& x, const Input& axes, const ReduceOptions& options) {
  return Reduce(ReduceOp("Any"), x, axes, options);
}

Output LogSoftmax(const Input& logits) { return AddNode(ReduceOp("LogSoftmax"), {logits}); }
Output Softmax(const Input& logits) { return AddNode(ReduceOp("Softmax"), {logits}); }

Output SoftmaxGrad(const Output& y, const Output& dy) {
  return (dy - Sum(dy * y, -1, {.keep_dims = true})) * y;
}

}  // namespace weir
