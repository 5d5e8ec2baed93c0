#include <limits>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

using enum GroupedAttentionParams::Position;

Params ParseGroupedAttention(AttrReader& attrs) {
  return Params::Of(GroupedAttentionParams{
      attrs.Get<float>("scale"), attrs.Get<float>("softcap"), attrs.Get<bool>("heads_first"),
      attrs.Get<bool>("zeroes_nan"), attrs.Get<bool>("has_bias"), attrs.Get<bool>("has_sinks")});
}

Result<Shape> GroupedShape(const Inference& node) {
  const auto& params = node.params<GroupedAttentionParams>();
  WEIR_ASSIGN_OR_RETURN(const Shape q, Merge(node.shape(kQueries), Shape::UnknownSizes(4)));
  WEIR_ASSIGN_OR_RETURN(const Shape k, Merge(node.shape(kKeys), {q[0], kAny, kAny, q[3]}));
  WEIR_ASSIGN_OR_RETURN(const Shape v, Merge(node.shape(kValues), {k[0], k[1], k[2], kAny}));
  const int64_t batch = v[0], heads = q[params.heads_first ? 1 : 2],
                queries = q[params.heads_first ? 2 : 1];
  if (v[1] == 0 || (heads != kAny && v[1] != kAny && heads % v[1] != 0))
    return InvalidArgument(heads, " heads cannot share ", v[1], " heads of keys evenly");
  const auto check = [&](int input, std::string_view name, const Shape& full) -> Status {
    const auto fits = [](int64_t size, int64_t most) {
      return size == 1 || size == most || size == kAny || most == kAny;
    };
    if (node.shape(input).has_rank() && std::ranges::equal(node.shape(input), full, fits))
      return {};
    return InvalidArgument(name, " must broadcast to ", full);
  };
  WEIR_RETURN_IF_ERROR(check(kBegins, "the first positions", {batch, queries}));
  WEIR_RETURN_IF_ERROR(check(kEnds, "the last positions", {batch, queries}));
  if (params.has_bias)
    WEIR_RETURN_IF_ERROR(check(kBias, "the bias", {batch, heads, queries, kAny}));
  if (params.has_sinks)
    WEIR_RETURN_IF_ERROR(Merge(node.shape(params.sinks_input()), {heads}).status());
  return Shape{batch, queries, heads, v[3]};
}

std::optional<Size> GroupedSize(Sizes& sizes, const Node& node, int axis) {
  const bool swaps =
      node.params.as<GroupedAttentionParams>().heads_first && (axis == 1 || axis == 2);
  return sizes.Of({node.inputs[axis == 3 ? kValues : kQueries], swaps ? 3 - axis : axis});
}

// Every position is scored, so that no shape depends on a length.
std::vector<Output> DecomposeGroupedAttention(const Node& node) {
  const auto& params = node.params.as<GroupedAttentionParams>();
  const Output q =
      params.heads_first ? node.input(kQueries) : Transpose(node.input(kQueries), {0, 2, 1, 3});
  const Output keys = Cast(node.input(kKeys), kFloat32), positions = SizeAlong(keys, 2);
  const Output batch = SizeAlong(q, 0), heads = SizeAlong(q, 1), queries = SizeAlong(q, 2),
               groups = SizeAlong(keys, 1);
  // The queries of a group's heads are the rows of one product.
  const auto by_group = [&](const Output& x, const Output& width) {
    return Reshape(x, Stack({batch, groups, FloorDiv(heads, groups) * queries, width}));
  };
  const auto by_head = [&](const Output& x, const Output& width) {
    return Reshape(x, Stack({batch, heads, queries, width}));
  };
  Output scores =
      by_head(BatchMatMul(by_group(q, SizeAlong(q, 3)), keys, {.transpose_b = true}), positions) *
      params.scale;
  if (params.softcap > 0) scores = Tanh(scores / params.softcap) * params.softcap;

  const Output places = Cast(Range(0, positions), kInt64);
  const auto bound = [&](int input) { return ExpandDims(ExpandDims(node.input(input), 1), 3); };
  Output seen = LogicalAnd(GreaterEqual(places, bound(kBegins)), Less(places, bound(kEnds)));
  if (params.has_bias) {
    const Output width = Cast(SizeAlong(node.input(kBias), 3), kInt64);
    seen = LogicalAnd(seen, Less(places, width));
    scores = scores + Gather(node.input(kBias), Minimum(places, width - 1), {.axis = 3});
  }
  scores = Select(seen, scores, -std::numeric_limits<float>::infinity());
  Output weights = Softmax(scores);
  if (params.has_sinks) {
    const Output sinks = Reshape(node.input(params.sinks_input()), {-1, 1, 1});
    const Output most = StopGradient(Maximum(Max(scores, -1, {.keep_dims = true}), sinks)),
                 powers = Exp(scores - most);
    weights = powers / (Sum(powers, -1, {.keep_dims = true}) + Exp(sinks - most));
  }
  if (params.zeroes_nan) weights = Select(IsNan(weights), 0, weights);
  const Output values = Select(ExpandDims(Any(seen, 2), 3), Cast(node.input(kValues), kFloat32), 0);
  const Output y = by_head(BatchMatMul(by_group(weights, positions), values), SizeAlong(values, 3));
  return {EnsureShape(Transpose(y, {0, 2, 1, 3}), node.outputs[0].shape)};
}

constexpr OpDef kGroupedAttentionOp = {
    .name = "_GroupedAttention",
    .schema = {"queries: float32, keys: T, values: T, begins: int64, ends: int64, more: Tmore... "
               "-> y: float32; "
               "scale: float, softcap: float, heads_first: bool, zeroes_nan: bool, has_bias: bool, "
               "has_sinks: bool",
               kFloats},
    .parse = ParseGroupedAttention,
    .infer = InferWithShape<GroupedShape>,
    .size_of = GroupedSize,
    .decompose = DecomposeGroupedAttention,
    .gradient = ThroughDecomposition};

}  // namespace

Output GroupedAttention(const GroupedOperands& operands, GroupedAttentionParams params) {
  std::vector<Input> inputs = {operands.queries, operands.keys, operands.values, operands.begins,
                               operands.ends};
  params.has_bias = !GraphAccess::IsUnset(operands.bias);
  params.has_sinks = !GraphAccess::IsUnset(operands.sinks);
  if (params.has_bias) inputs.emplace_back(operands.bias);
  if (params.has_sinks) inputs.emplace_back(operands.sinks);
  return AddNode(kGroupedAttentionOp, inputs,
                 {{"scale", params.scale},
                  {"softcap", params.softcap},
                  {"heads_first", params.heads_first},
                  {"zeroes_nan", params.zeroes_nan},
                  {"has_bias", params.has_bias},
                  {"has_sinks", params.has_sinks}});
}

}  // namespace weir
