#include "weir/ops/gradient_rules.h"

#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/graph/numbers.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/list_rows.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"
#include "weir/ops/slice.h"
#include "weir/ops/user_op_table.h"

namespace weir {
namespace {

std::vector<int64_t> ListOf(const Shape& shape) { return {shape.begin(), shape.end()}; }

Output SumAxesThatBindFinds(const Output& gradient, const Output& x) {
  return ReshapeLike(Sum(gradient, BroadcastAxes(SizesOf(x), SizesOf(gradient))), x);
}

// `is_own(axis)` says that an unknown size of `x`, counted from the end, is the gradient's too.
Output SumBroadcastAxes(const Output& gradient, const Output& x,
                        absl::FunctionRef<bool(int axis)> is_own) {
  const Shape wide = gradient.shape(), narrow = x.shape();
  if (narrow.rank() == 0) return wide.rank() == 0 ? gradient : SumOfAll(gradient);
  const int added = wide.rank() - narrow.rank();
  bool decided = wide.has_rank() && narrow.has_rank();
  std::vector<int64_t> axes;
  for (int axis = 0; decided && axis < wide.rank(); ++axis) {
    if (axis < added || (narrow[axis - added] == 1 && wide[axis] != 1)) {
      axes.push_back(axis);
    } else if (narrow[axis - added] == kAny && wide[axis] != 1) {
      decided = is_own(axis - wide.rank());
    }
  }
  if (!decided) return SumAxesThatBindFinds(gradient, x);
  if (axes.empty()) return gradient;
  if (added == 0 || std::ssize(axes) == added) return Sum(gradient, axes, {added == 0});
  return ReshapeLike(Sum(gradient, axes), x);
}

}  // namespace

std::vector<Output> ZeroGradient(const Backward& /*op*/) { return {}; }

std::vector<Output> ThroughLowering(const Backward& op) { return Through(op, op.node().op->lower); }

std::vector<Output> ThroughDecomposition(const Backward& op) {
  return Through(op, op.node().op->decompose);
}

std::vector<Output> Through(const Backward& op, Lowering compose) {
  // Two inputs may be one value, or one may follow from the other, so each gets a node of its own.
  Node node = op.node();
  std::vector<Output> xs;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (!op.wanted(i)) continue;
    if (!xs.emplace_back(Identity(op.x(i))).ok()) return std::vector(op.num_inputs(), xs.back());
    node.inputs[i] = GraphAccess::ValueOf(xs.back());
  }
  const std::vector<Output> outputs = compose(node);
  std::vector<Output> ys, dys;
  for (int i = 0; i < op.num_outputs(); ++i) {
    if (!op.reached(i)) continue;
    if (!outputs[i].ok()) return std::vector(op.num_inputs(), outputs[i]);
    ys.push_back(outputs[i]);
    dys.push_back(op.dy(i));
  }
  const std::vector<Output> dxs = op.Differentiate(ys, dys, xs);
  auto next = dxs.begin();
  return EachWanted(op, [&](int) { return *next++; });
}

std::vector<Output> EachWanted(const Backward& op, absl::FunctionRef<Output(int input)> gradient) {
  std::vector<Output> gradients(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.wanted(i)) gradients[i] = gradient(i);
  }
  return gradients;
}

std::vector<Output> CallUserGradient(
    const Backward& op, int first_x, int num_ys,
    absl::FunctionRef<std::vector<Output>(const GradientArgs&)> gradient) {
  GradientArgs args;
  for (int i = first_x; i < op.num_inputs(); ++i) args.xs.push_back(op.x(i));
  for (int i = 0; i < num_ys; ++i) {
    args.ys.push_back(op.y(i));
    args.dys.push_back(op.dy(i));
  }
  const auto dxs = WithoutThrowing([&]() -> Result<std::vector<Output>> {
    std::vector<Output> given = gradient(args);
    if (given.size() <= args.xs.size()) return given;
    return InvalidArgument("the function gave ", Counted(given.size(), "gradient"), " for ",
                           Counted(args.xs.size(), "input"));
  });
  return dxs.ok() ? *dxs : std::vector(args.xs.size(), Output(dxs.status()));
}

Output OrZeros(const Output& gradient, const Output& x) {
  if (!GraphAccess::IsUnset(gradient)) return gradient;
  return x.dtype() == kVariant ? UnsetLike(x) : ZerosLike(x);
}

Output AsGradientOf(Value x, const Output& gradient) {
  if (!gradient.ok()) return Output(gradient.status());
  if (GraphAccess::ValueOf(gradient).node->graph != x.node->graph) {
    return Output(InvalidArgument("the gradient for '", x.name(), "' is in another graph"));
  }
  const Result<Shape> shape = Merge(gradient.shape(), x.shape());
  if (gradient.dtype() != x.dtype() || !shape.ok()) {
    return Output(InvalidArgument("'", x.name(), "' is ", x.dtype(), x.shape(),
                                  " but the gradient for it is ", gradient.dtype(),
                                  gradient.shape()));
  }
  return *shape == gradient.shape() ? gradient : EnsureShape(gradient, *shape);
}

Attrs AttrsOf(const Node& node, std::initializer_list<std::string_view> names) {
  Attrs attrs;
  for (const std::string_view name : names) {
    if (const auto found = node.attrs.find(name); found != node.attrs.end()) attrs.insert(*found);
  }
  return attrs;
}

Graph GraphOf(const Output& x) { return GraphAccess::GraphOf(*GraphAccess::ValueOf(x).node); }

Tensor ScalarLike(const Output& x, double value) {
  return *ConvertNumbers(Tensor::Scalar(value), x.dtype());
}

Output SizesOf(const Output& x) {
  return x.shape().known() ? Const(GraphOf(x), ListOf(x.shape())) : ShapeOf(x);
}

Output NumAxesOf(const Output& x) {
  return x.shape().has_rank() ? Const(GraphOf(x), x.shape().rank()) : RankOf(x);
}

Output SizeAlong(const Output& x, int axis) {
  const Result<int> resolved = ResolveAxis(axis, x.shape().rank());
  if (resolved.ok() && x.shape()[*resolved] != kAny) return Const(GraphOf(x), x.shape()[*resolved]);
  return StridedSlice(ShapeOf(x), {axis}, {axis + 1}, {1}, {.shrink_axis_mask = 1});
}

Output ResolvedAxes(const Output& axes, const Output& x) {
  return FloorMod(Reshape(Cast(axes, kInt32), {-1}), NumAxesOf(x));
}

Output SizesAlong(const Output& x, const Output& axes) {
  const auto at_bind = [&] { return Gather(SizesOf(x), ResolvedAxes(axes, x)); };
  const ConstantPtr list = axes.ok() ? GraphAccess::ValueOf(axes).constant() : nullptr;
  if (list == nullptr || !list->held()) return at_bind();
  Shape sizes;
  for (const int64_t given : ToIntegers(*list->held())) {
    const Result<int> axis = ResolveAxis(given, x.shape().rank());
    sizes.push_back(axis.ok() ? x.shape()[*axis] : kAny);
  }
  return sizes.known() ? Const(GraphOf(axes), ListOf(sizes)) : at_bind();
}

Output ReshapeLike(const Output& gradient, const Output& x) {
  const Shape shape = x.shape();
  // Reshape works out one unknown size by itself, unless another is zero.
  const bool listed =
      shape.known() || (std::ranges::count(shape, kAny) == 1 && std::ranges::count(shape, 0) == 0);
  if (!listed) return Reshape(gradient, ShapeOf(x));
  return gradient.shape() == shape ? gradient : Reshape(gradient, ListOf(shape));
}

Output SumOfAll(const Output& x) { return Sum(Reshape(x, {-1}), 0); }

Output SumToShapeOf(const Output& gradient, const Output& x, int own_axes) {
  return SumBroadcastAxes(gradient, x, [&](int axis) { return axis >= -own_axes; });
}

Output Unbroadcast(const Backward& op, int input, const Output& gradient, int own_axes) {
  const std::vector<Value>& inputs = op.node().inputs;
  const auto cannot_stretch_it = [&](const Value& other) {
    return other == inputs[input] || other.shape().rank() == 0;
  };
  if (std::ranges::all_of(inputs, cannot_stretch_it)) return gradient;
  bool traced = false, all_own = true;
  Output sum = SumBroadcastAxes(gradient, op.x(input), [&](int axis) {
    if (axis >= -own_axes) return true;
    traced = true;
    const Size own = op.sizes().Of({inputs[input], inputs[input].shape().rank() + axis});
    return all_own = op.sizes().Broadcast(inputs, axis) == own;
  });
  if (!traced || !all_own || !sum.ok()) return sum;
  // A feed on the way may break what the tracing found, so the compiler chooses for each plan.
  const Output careful = AsGradientOf(inputs[input], SumAxesThatBindFinds(gradient, op.x(input)));
  return AddNode(kIdentityNOp, {careful, sum},
                 {{"T", std::vector(2, sum.dtype())}, {std::string(kShortcutHint), true}});
}

Output PositionsIn(const Output& sizes) { return Reshape(Range(0, Prod(sizes, 0)), sizes); }

Output SumToSources(const Output& gradient, const Output& sizes,
                    absl::FunctionRef<Output(const Output& positions)> copy) {
  return UnsortedSegmentSum(gradient, copy(PositionsIn(sizes)), Prod(sizes, 0));
}

Output GatherOrZeros(const Output& x, const Output& indices) {
  const Output one_row_in_front = Reshape(OneHot(0, 2 * NumAxesOf(x), 1, 0), {-1, 2});
  return Gather(Pad(x, one_row_in_front), Maximum(indices + 1, 0));
}

Output ShareOfExtreme(const Output& x, const Output& extreme, OverGroup sum) {
  const Output wins = Cast(Equal(x, extreme), x.dtype());
  return wins / Maximum(sum(wins), 1);
}

Output ProductOfOthers(const Output& x, OverGroup product, OverGroup sum) {
  const Output is_zero = Equal(x, 0), zeros = Cast(is_zero, x.dtype());
  const Output nonzero = Select(is_zero, 1, x);
  // The product of the other zeros is 1 if there are none. A lone one is kept as a factor, though
  // it is 0, so that the second derivative is right too.
  const Output others = sum(zeros) - zeros, zero = Select(is_zero, x, 0);
  const Output factor =
      Select(Equal(others, 1), sum(zero) - zero, Cast(Equal(others, 0), x.dtype()));
  return product(nonzero) / nonzero * factor;
}

}  // namespace weir
