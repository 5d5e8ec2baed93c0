#include "weir/ops/gather.h"

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/indexing.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

Params ParseGather(AttrReader& attrs) {
  return Params::Of(GatherOptions{.batch_axes = attrs.Optional<int64_t>("batch_dims", 0)});
}

Result<Shape> Gathered(const Shape& x, const Shape& indices, const GatherOptions& options) {
  if (!x.has_rank() || !indices.has_rank()) return Shape::UnknownRank();
  WEIR_ASSIGN_OR_RETURN(const GatherAxes axes, GatherAxes::Of(options, x, indices));
  WEIR_ASSIGN_OR_RETURN(const Shape batch,
                        Merge(AxesOf(x, 0, axes.batch), AxesOf(indices, 0, axes.batch)));
  return Joined(Joined(batch, AxesOf(x, axes.batch, axes.axis)),
                Joined(AxesFrom(indices, axes.batch), AxesFrom(x, axes.axis + 1)));
}

Result<Shape> GatherShape(const Inference& node) {
  if (node.num_inputs() == 2) return Gathered(node.shape(0), node.shape(1), {});
  WEIR_ASSIGN_OR_RETURN(const std::optional<int64_t> axis, IntegerFrom(node, 2, "the axis"));
  if (!axis) return Shape::UnknownRank();
  return Gathered(node.shape(0), node.shape(1), {*axis, node.params<GatherOptions>().batch_axes});
}

std::optional<Size> GatheredSize(Sizes& sizes, const Node& node, int axis) {
  const Value x = node.inputs[0], indices = node.inputs[1];
  const std::optional<Size> given = sizes.ValueOf(node.inputs[2]);
  if (!given || !given->open.empty() || node.params.as<GatherOptions>().batch_axes != 0)
    return std::nullopt;
  const Result<int> along = ResolveAxis(given->number, x.shape().rank());
  if (!along.ok()) return std::nullopt;
  const int added = indices.shape().rank();
  if (axis < *along) return sizes.Of({x, axis});
  return axis < *along + added ? sizes.Of({indices, axis - *along})
                               : sizes.Of({x, axis - added + 1});
}

Result<Shape> GatherNdShape(const Inference& node) {
  return Subscripted(node.shape(0), node.shape(1));
}

std::vector<Output> LowerGather(const Node& node) { return {Gather(node.input(0), node.input(1))}; }

// ResourceGather takes the axis that follows its batch axes.
GatherOptions AfterBatchAxes(const GatherOptions& parsed) {
  return {parsed.batch_axes, parsed.batch_axes};
}

Result<Shape> ResourceGatherShape(const Inference& node) {
  return Gathered(node.shape(0), node.shape(1), AfterBatchAxes(node.params<GatherOptions>()));
}

std::vector<Output> LowerResourceGather(const Node& node) {
  return {Gather(node.input(0), node.input(1), AfterBatchAxes(node.params.as<GatherOptions>()))};
}

// Whether it takes whole rows of its input, as an embedding does.
bool TakesRows(const Node& node) {
  if (node.inputs.size() == 2) return true;
  const ConstantPtr& axis = node.inputs[2].constant();
  if (axis == nullptr || !axis->held() || node.params.as<GatherOptions>().batch_axes != 0)
    return false;
  const int64_t given = ToIntegers(*axis->held())[0];
  return given == 0 || (given < 0 && given == -node.inputs[0].shape().rank());
}

// An optimiser that finds this very node updates only the rows that it names, so its shape has to
// be as well known as that of `x` with no other node after it.
Output SumIntoRows(Output dy, Output indices, const Output& x) {
  if (x.shape().rank() > 0 && !indices.shape().has_rank()) {
    indices = Reshape(indices, {-1});
    dy = Reshape(dy, Concat({SizesOf(indices), Slice(SizesOf(x), {1}, {-1})}, 0));
    dy = EnsureShape(dy, Joined({kAny}, AxesFrom(x.shape(), 1)));
  }
  return UnsortedSegmentSum(dy, indices, SizeAlong(x, 0));
}

std::vector<Output> GatherGradient(const Backward& op) {
  const Output x = op.x(0), indices = op.x(1);
  if (TakesRows(op.node())) return {SumIntoRows(op.dy(), indices, x)};
  const Output axis = ResolvedAxes(op.x(2), x);
  const auto gather = [&](const Output& positions) {
    return AddNodeLike(op.node(), {positions, indices, Squeeze(axis)},
                       AttrsOf(op.node(), {"batch_dims"}));
  };
  return {ReshapeLike(SumToSources(op.dy(), Slice(SizesOf(x), {0}, axis + 1), gather), x)};
}

std::vector<Output> GatherNdGradient(const Backward& op) {
  return {ScatterNd(op.x(1), op.dy(), Cast(SizesOf(op.x()), op.x(1).dtype()))};
}

constexpr OpDef kGatherOps[] = {
    {.name = "Gather",
     .schema =
         {"params: Tparams, indices: Tindices -> output: Tparams; validate_indices: bool = true",
          kAllDTypes},
     .infer = InferWithShape<GatherShape>,
     .lower = LowerGather,
     .gradient = GatherGradient},
    {.name = "GatherNd",
     .schema =
         {"params: Tparams, indices: Tindices -> output: Tparams; bad_indices_policy: string = ''",
          kAllDTypes},
     .infer = InferWithShape<GatherNdShape>,
     .gradient = GatherNdGradient},
    {.name = "GatherV2",
     .schema =
         {"params: Tparams, indices: Tindices, axis: Taxis -> output: Tparams; batch_dims: int = 0",
          kAllDTypes},
     .parse = ParseGather,
     .infer = InferWithShape<GatherShape>,
     .shape_inputs = {2, 2},
     .size_of = GatheredSize,
     .moved_inputs = {0, 0},
     .gradient = GatherGradient},
    {.name = "ResourceGather",
     .schema = {"resource: resource<dtype>, indices: Tindices -> output: dtype; batch_dims: int = "
                "0, validate_indices: bool = true",
                kAllDTypes},
     .parse = ParseGather,
     .infer = InferWithShape<ResourceGatherShape>,
     .lower = LowerResourceGather,
     .gradient = ThroughLowering},
};

}  // namespace

std::span<const OpDef> GatherOps() { return kGatherOps; }

Output Gather(const Input& x, const Input& indices, const GatherOptions& options) {
  return AddNode(OpNamed(kGatherOps, "GatherV2"), {x, indices, options.axis},
                 {{"batch_dims", options.batch_axes}});
}

Output GatherNd(const Input& x, const Input& indices) {
  return AddNode(OpNamed(kGatherOps, "GatherNd"), {x, indices});
}

}  // namespace weir
