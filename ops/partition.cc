#include "weir/ops/partition.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/families.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"

namespace weir {
namespace {

// What is left of the data's shape after that of its indices.
Result<Shape> RowShape(const Shape& data, const Shape& indices) {
  if (!data.has_rank() || !indices.has_rank()) return Shape::UnknownRank();
  if (data.rank() < indices.rank() || !indices.CompatibleWith(AxesOf(data, 0, indices.rank()))) {
    return InvalidArgument("the data's shape ", data, " does not start with the indices' shape ",
                           indices);
  }
  return AxesFrom(data, indices.rank());
}

Shape SomeRowsOf(const Shape& row) { return row.has_rank() ? WithAxis(row, 0, kAny) : row; }

Params ParsePartition(AttrReader& attrs) {
  return Params::Of(int64_t{ParseOutputCount(attrs, "num_partitions")});
}

Status InferPartition(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape row, RowShape(node.shape(0), node.shape(1)));
  for (int64_t i = 0; i < node.params<int64_t>(); ++i) {
    node.AddOutput(node.dtype(0), SomeRowsOf(row));
  }
  return {};
}

std::vector<Output> PartitionGradient(const Backward& op) {
  const Output partitions = op.x(1);
  const std::vector<Output> rows =
      DynamicPartition(PositionsIn(SizesOf(partitions)), partitions, op.num_outputs());
  return {ReshapeLike(DynamicStitch(rows, op.dys()), op.x())};
}

Params ParseStitch(AttrReader& attrs) { return Params::Of(attrs.Get<int64_t>("N")); }

Status InferStitch(Inference& node) {
  const int count = node.num_inputs() / 2;
  if (node.num_inputs() % 2 != 0 || node.params<int64_t>() != count) {
    return InvalidArgument("it needs ", node.params<int64_t>(), " tensors of indices and as many ",
                           "of data, but has ", Counted(node.num_inputs(), "input"));
  }
  Shape row = Shape::UnknownRank();
  for (int i = 0; i < count; ++i) {
    WEIR_ASSIGN_OR_RETURN(const Shape own, RowShape(node.shape(count + i), node.shape(i)));
    if (!row.CompatibleWith(own)) {
      return InvalidArgument("the rows of data ", i, " are ", own, " but earlier ones are ", row);
    }
    row = *Merge(row, own);
  }
  node.AddOutput(node.dtype(count), SomeRowsOf(row));
  return {};
}

std::vector<Output> LowerToDynamicStitch(const Node& node) {
  std::vector<Output> indices, data;
  const int count = static_cast<int>(node.inputs.size()) / 2;
  for (int i = 0; i < count; ++i) {
    indices.push_back(node.input(i));
    data.push_back(node.input(count + i));
  }
  return {DynamicStitch(indices, data)};
}

// A row that a later one overwrote has no effect, so it looks up no gradient.
std::vector<Output> StitchGradient(const Backward& op) {
  const int count = op.num_inputs() / 2;
  std::vector<Output> lists(count);
  for (int i = 0; i < count; ++i) lists[i] = Reshape(op.x(i), {-1});
  const Output rows = Concat(lists, 0), turns = PositionsIn(SizesOf(rows));
  const Output last_turns = UnsortedSegmentMax(turns, rows, SizeAlong(op.y(), 0));
  const Output kept = Select(Equal(Gather(last_turns, rows), turns), rows, -1);
  lists = SplitLike(kept, lists, Const(GraphOf(op.y()), 0));
  return EachWanted(op, [&](int i) {
    return GatherOrZeros(op.dy(), ReshapeLike(lists[i - count], op.x(i - count)));
  });
}

constexpr OpDef Stitch(std::string_view name, Lowering lower = nullptr) {
  return {.name = name,
          .schema = {"indices: int32*N, data: T*N -> merged: T", kAllDTypes},
          .parse = ParseStitch,
          .infer = InferStitch,
          .traits = {.dynamic = true},
          .lower = lower,
          .gradient = StitchGradient};
}

constexpr OpDef kPartitionOps[] = {
    {.name = "DynamicPartition",
     .schema = {"data: T, partitions: int32 -> outputs: T*num_partitions", kAllDTypes},
     .parse = ParsePartition,
     .infer = InferPartition,
     .traits = {.dynamic = true},
     .gradient = PartitionGradient},
    Stitch("DynamicStitch"),
    Stitch("ParallelDynamicStitch", LowerToDynamicStitch),
};

consteval const OpDef& PartitionOp(std::string_view name) { return OpNamed(kPartitionOps, name); }

Output AddStitch(const OpDef& op, const Inputs& indices, const Inputs& data) {
  std::vector<Input> inputs = indices.items();
  inputs.insert(inputs.end(), data.items().begin(), data.items().end());
  return AddNode(op, inputs, {{"N", std::ssize(indices.items())}});
}

}  // namespace

std::span<const OpDef> PartitionOps() { return kPartitionOps; }

std::vector<Output> DynamicPartition(const Input& data, const Input& partitions, int count) {
  const Output first = AddNode(PartitionOp("DynamicPartition"), {data, partitions},
                               {{"num_partitions", int64_t{count}}});
  return CountedOutputs(first, count);
}

Output DynamicStitch(const Inputs& indices, const Inputs& data) {
  return AddStitch(PartitionOp("DynamicStitch"), indices, data);
}

Output ParallelDynamicStitch(const Inputs& indices, const Inputs& data) {
  return AddStitch(PartitionOp("ParallelDynamicStitch"), indices, data);
}

}  // namespace weir
