#include "weir/ops/fused/cache.h"

#include <vector>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

Params ParseCacheAxis(AttrReader& attrs) {
  return Params::Of(static_cast<int>(attrs.Get<int64_t>("axis")));
}

Result<Shape> OpenAlongAxis(const Inference& node, int input) {
  Shape shape = node.shape(input);
  const int axis = node.params<int>();
  if (axis < 0 || axis >= shape.rank())
    return InvalidArgument("input ", input, " has no axis ", axis);
  shape.set(axis, kAny);
  return shape;
}

Result<Shape> WrittenShape(const Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape rows, OpenAlongAxis(node, 1));
  WEIR_ASSIGN_OR_RETURN(Shape shape, Merge(node.shape(0), rows));
  if (node.shape(2).rank() != 0 &&
      (node.params<int>() == 0 || !node.shape(2).CompatibleWith({shape[0]})))
    return InvalidArgument("there must be one position, or one for each of the batch");
  return shape;
}

Output SizeAsInt64(const Output& x, int axis) { return Cast(SizeAlong(x, axis), kInt64); }

std::vector<Output> DecomposeWriteAt(const Node& node) {
  const int axis = node.params.as<int>();
  const Output rows = node.input(1), at = node.input(2);
  const auto along = [&](const Output& vector, int own) {
    std::vector<int64_t> sizes(axis + 1, 1);
    sizes[own] = -1;
    return Reshape(vector, sizes);
  };
  const Output leading = Slice(SizesOf(rows), {0}, {axis + 1});
  std::vector<Output> subscripts(axis + 1);
  for (int i = 0; i <= axis; ++i) {
    const Output places = along(Cast(Range(0, SizeAlong(rows, i)), kInt64), i);
    subscripts[i] = BroadcastTo(i == axis ? places + along(at, 0) : places, leading);
  }
  return {TensorScatterUpdate(node.input(0), Stack(subscripts, -1), rows)};
}

constexpr OpDef kWriteAtOp = {
    .name = "_WriteAt",
    .schema = {"buffer: T, rows: T, at: int64 -> y: T; axis: int", kNumbersAndBool},
    .parse = ParseCacheAxis,
    .infer = InferWithShape<WrittenShape>,
    .size_of = SizeOfFirstInput,
    .moved_inputs = {0, 1},
    .decompose = DecomposeWriteAt,
    .gradient = ThroughDecomposition};

// Both ops leave their sizes along the axis to their pieces.
Result<Shape> ResizedShape(const Inference& node) {
  WEIR_RETURN_IF_ERROR(Merge(node.shape(1), {}).status());
  return OpenAlongAxis(node, 0);
}

// A vector with `own` for the node's axis, and `others` for the rest.
Output OnlyAtAxis(const Node& node, const Output& own, int64_t others) {
  std::vector<Output> elements(node.inputs[0].shape().rank(),
                               Const(GraphOf(own), Tensor::Scalar(others)));
  elements[node.params.as<int>()] = own;
  return Stack(elements);
}

std::vector<Output> DecomposeExtend(const Node& node) {
  const Output lacking =
      Maximum(node.input(1) - SizeAsInt64(node.input(0), node.params.as<int>()), 0);
  const Output after = OnlyAtAxis(node, lacking, 0);
  return {
      EnsureShape(Pad(node.input(0), Stack({ZerosLike(after), after}, 1)), node.outputs[0].shape)};
}

constexpr OpDef kExtendOp = {.name = "_Extend",
                             .schema = {"x: T, length: int64 -> y: T; axis: int", kNumbersAndBool},
                             .parse = ParseCacheAxis,
                             .infer = InferWithShape<ResizedShape>,
                             .moved_inputs = {0, 0},
                             .decompose = DecomposeExtend,
                             .gradient = ThroughDecomposition};

std::optional<Size> PrefixSize(Sizes& sizes, const Node& node, int axis) {
  return axis == node.params.as<int>() ? sizes.ValueOf(node.inputs[1])
                                       : SizeOfFirstInput(sizes, node, axis);
}

std::vector<Output> DecomposePrefix(const Node& node) {
  const Output sizes = OnlyAtAxis(node, node.input(1), -1);
  return {EnsureShape(Slice(node.input(0), ZerosLike(sizes), sizes), node.outputs[0].shape)};
}

constexpr OpDef kPrefixOp = {
    .name = "_Prefix",
    .schema = {"buffer: T, length: int64 -> y: T; axis: int", kNumbersAndBool},
    .parse = ParseCacheAxis,
    .infer = InferWithShape<ResizedShape>,
    .size_of = PrefixSize,
    .moved_inputs = {0, 0},
    .decompose = DecomposePrefix};

constexpr OpDef kGivenSize = {.name = kGivenSizeOp,
                              .schema = "x: int64 -> y: int64",
                              .infer = InferLikeInput,
                              .traits = {.view = true}};

Result<Shape> RowsShape(const Inference& node) {
  if (node.shape(0).rank() < 1) return InvalidArgument("the table must have rows");
  return node.shape(1).has_rank() ? Joined(node.shape(1), AxesFrom(node.shape(0), 1))
                                  : Shape::UnknownRank();
}

constexpr OpDef kGatherFromFileOp = {
    .name = "_GatherFromFile",
    .schema = {"table: T, indices: Tindices -> y: T", kNumbers},
    .infer = InferWithShape<RowsShape>,
    .size_of = [](Sizes& sizes, const Node& node,
                  int axis) { return std::optional(sizes.Of({node.inputs[1], axis})); },
    .moved_inputs = {0, 0},
    .decompose =
        [](const Node& node) { return std::vector{Gather(node.input(0), node.input(1))}; }};

}  // namespace

Output WriteAt(const Output& buffer, const Output& rows, const Output& at, int axis) {
  return AddNode(kWriteAtOp, {buffer, rows, at}, {{"axis", int64_t{axis}}});
}

Output Extend(const Output& x, const Output& length, int axis) {
  return AddNode(kExtendOp, {x, length}, {{"axis", int64_t{axis}}});
}

Output Prefix(const Output& buffer, const Output& length, int axis) {
  return AddNode(kPrefixOp, {buffer, length}, {{"axis", int64_t{axis}}});
}

Output GivenSize(const Output& scalar) { return AddNode(kGivenSize, {scalar}); }

Output GatherFromFile(const Output& table, const Output& indices) {
  return AddNode(kGatherFromFileOp, {table, indices});
}

}  // namespace weir
