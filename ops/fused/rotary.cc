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
  WEIR_ASSIGN_OR_RETURN(const Shape x, Merge(node.shape(0), Shape::UnknownSizes(4)));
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

// Each element gathers its partner, so that no slice is needed.
std::vector<Output> DecomposeRotary(const Node& node) {
  const Output x = node.input(0), width = SizeAlong(node.input(1), 3),
               places = Range(0, SizeAlong(x, 3));
  const Output apart =
      node.params.as<bool>() ? Const(GraphOf(x), 1) : Maximum(FloorDiv(width, 2), 1);
  const Output first = Equal(FloorMod(FloorDiv(places, apart), 2), 0), turns = Less(places, width);
  const Output partners =
      Gather(x, Select(turns, Select(first, places + apart, places - apart), places), {.axis = 3});
  const auto table = [&](int input) {
    return Gather(node.input(input), Minimum(places, width - 1), {.axis = 3});
  };
  return {
      EnsureShape(Select(turns, x * table(1) + Select(first, -partners, partners) * table(2), x),
                  node.outputs[0].shape)};
}

constexpr OpDef kRotaryOp = {
    .name = "_Rotary",
    .schema = {"x: T, cos: T, sin: T -> y: T; interleaved: bool", kFloats},
    .parse = [](AttrReader& attrs) { return Params::Of(attrs.Get<bool>("interleaved")); },
    .infer = InferWithShape<RotatedShape>,
    .size_of = SizeOfFirstInput,
    .decompose = DecomposeRotary,
    .gradient = ThroughDecomposition};

}  // namespace

Output Rotary(const Output& x, const Output& cos, const Output& sin, bool interleaved) {
  return AddNode(kRotaryOp, {x, cos, sin}, {{"interleaved", interleaved}});
}

}  // namespace weir
