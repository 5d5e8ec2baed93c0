#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"

namespace weir {
namespace {

Result<Shape> RotatedShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(Shape x, Merge(node.shape(0), Shape::UnknownSizes(4)));
  WEIR_ASSIGN_OR_RETURN(Shape tables, Merge(node.shape(1), node.shape(2)));
  WEIR_ASSIGN_OR_RETURN(tables, Merge(tables, Shape::UnknownSizes(4)));
  for (int axis = 0; axis < 4; ++axis) {
    if (tables[axis] == kAny || x[axis] == kAny) continue;
    const bool fits = axis == 3 ? tables[axis] <= x[axis] && tables[axis] % 2 == 0
                                : tables[axis] == x[axis] || tables[axis] == 1;
    if (!fits) return InvalidArgument("the angles ", tables, " do not fit the heads ", x);
  }
  return x;
}

// For each element of a row of `x`: whether it is turned, whether it is the first of its pair, and
// the other of the pair.
struct Pairing {
  Pairing(const Node& node, const Output& x)
      : width(SizeAlong(node.input(1), 3)),
        places(Range(0, SizeAlong(x, 3))),
        turns(Less(places, width)) {
    const Output apart =
        node.params.as<bool>() ? Const(GraphOf(x), 1) : Maximum(FloorDiv(width, 2), 1);
    first = Equal(FloorMod(FloorDiv(places, apart), 2), 0);
    partners = Gather(x, Select(turns, Select(first, places + apart, places - apart), places),
                      {.axis = 3});
  }

  Output width;
  Output places;
  Output turns;
  Output first;
  Output partners;
};

// Each element gathers its partner, so that no slice is needed.
std::vector<Output> DecomposeRotary(const Node& node) {
  const Output x = node.input(0);
  const Pairing pairs(node, x);
  const auto table = [&](int input) {
    return Gather(node.input(input), Minimum(pairs.places, pairs.width - 1), {.axis = 3});
  };
  const Output turned =
      x * table(1) + Select(pairs.first, -pairs.partners, pairs.partners) * table(2);
  return {EnsureShape(Select(pairs.turns, turned, x), node.outputs[0].shape)};
}

// The gradient is turned back.
std::vector<Output> RotaryGradient(const Backward& op) {
  if (op.wanted(1) || op.wanted(2)) return ThroughDecomposition(op);
  return {Rotary(op.dy(), op.x(1), -Pairing(op.node(), op.x(2)).partners, op.params<bool>())};
}

constexpr OpDef kRotaryOp = {
    .name = "_Rotary",
    .schema = {"x: T, cos: T, sin: T -> y: T; interleaved: bool", kFloats},
    .parse = [](AttrReader& attrs) { return Params::Of(attrs.Get<bool>("interleaved")); },
    .infer = InferWithShape<RotatedShape>,
    .size_of = SizeOfFirstInput,
    .decompose = DecomposeRotary,
    .gradient = RotaryGradient};

}  // namespace

Output Rotary(const Output& x, const Output& cos, const Output& sin, bool interleaved) {
  return AddNode(kRotaryOp, {x, cos, sin}, {{"interleaved", interleaved}});
}

}  // namespace weir
