// Ragged tensors as sparse and as dense ones.

#include <algorithm>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/sparse/families.h"
#include "weir/ops/host/sparse/ragged_tensor.h"
#include "weir/ops/lists/list_items.h"

namespace weir::host {
namespace {

Status InferRaggedEntries(Inference& node) {
  const int levels = node.num_inputs() - 1;
  const int64_t rank = node.shape(levels).has_rank() ? levels + node.shape(levels).rank() : kAny;
  node.AddOutput(kInt64, {node.shape(levels).num_elements(), rank});
  node.AddOutput(node.dtype(levels), {node.shape(levels).num_elements()});
  node.AddOutput(kInt64, {rank});
  return ExpectRagged(node, levels);
}

Status ListEntries(const HostCall& call) {
  const int levels = call.num_inputs() - 1;
  WEIR_ASSIGN_OR_RETURN(const Ragged ragged, Ragged::Of(call, levels));
  Ints shape = {ragged.rows()};
  for (const Ints& splits : ragged.splits) shape.push_back(LongestRow(splits));
  shape.insert(shape.end(), ragged.values.shape().begin() + 1, ragged.values.shape().end());
  Ints rows(levels);  // In each level, the row that has the entry.
  int64_t* index = call.out<int64_t>(0).data();
  for (int64_t entry = 0; entry < ragged.values.num_elements(); ++entry, index += shape.size()) {
    int64_t at = entry;
    for (size_t axis = shape.size() - 1; std::cmp_greater(axis, levels); at /= shape[axis--])
      index[axis] = at % shape[axis];
    for (int level = levels - 1; level >= 0; at = rows[level--]) {
      while (ragged.splits[level][rows[level] + 1] <= at) ++rows[level];
      index[level + 1] = at - ragged.splits[level][rows[level]];
    }
    index[0] = at;
  }
  CopyRun(call.output(1), 0, ragged.values, 0, ragged.values.num_elements());
  return call.GiveIntegers(2, shape);
}

// How each input from the fourth on divides a level into rows.
enum class Partition : uint8_t { kRowCount, kRowIds, kRowSplits };

Params ParsePartitions(AttrReader& attrs) {
  std::vector<Partition> kinds;
  for (const std::string& name : attrs.Get<std::vector<std::string>>("row_partition_types")) {
    kinds.push_back(name == "ROW_SPLITS"     ? Partition::kRowSplits
                    : name == "VALUE_ROWIDS" ? Partition::kRowIds
                                             : Partition::kRowCount);
    const bool in_place = kinds.back() == Partition::kRowCount
                              ? name == "FIRST_DIM_SIZE" && kinds.size() == 1
                              : kinds.back() == Partition::kRowSplits || kinds.size() > 1;
    if (!in_place)
      attrs.Fail("row_partition_types", absl::StrCat("has ", Quoted(name), " where it cannot be"));
  }
  if (kinds.empty() || kinds.back() == Partition::kRowCount)
    attrs.Fail("row_partition_types", "has no level");
  return Params::Of(std::move(kinds));
}

// `wanted` has the sizes that the caller has chosen.
Result<Shape> PaddedShape(const Shape& wanted, const Shape& values,
                          const std::vector<Partition>& kinds) {
  if (values.rank() == 0) return InvalidArgument("the values must have at least 1 axis");
  if (!values.has_rank()) return wanted;
  return Merge(wanted, Joined(Shape::UnknownSizes(static_cast<int>(kinds.size()) +
                                                  (kinds[0] != Partition::kRowCount)),
                              AxesFrom(values, 1)));
}

Status InferPadded(Inference& node) {
  const auto& kinds = node.params<std::vector<Partition>>();
  if (std::ssize(kinds) != node.num_inputs() - 3)
    return InvalidArgument("it must have an input for each of row_partition_types");
  for (int i = 3; i < node.num_inputs(); ++i)
    WEIR_RETURN_IF_ERROR(
        Expect(node, i, "a partition", kinds[i - 3] == Partition::kRowCount ? Shape() : Shape{kAny})
            .status());
  WEIR_ASSIGN_OR_RETURN(const Shape wanted, node.value(0) != nullptr
                                                ? ReadPartialShape(*node.value(0))
                                                : Shape::UnknownRank());
  WEIR_ASSIGN_OR_RETURN(const Shape shape, PaddedShape(wanted, node.shape(1), kinds));
  node.AddOutput(node.dtype(1), shape);
  return {};
}

Result<Ragged> ReadPartitions(const HostCall& call) {
  const auto& kinds = call.params<std::vector<Partition>>();
  Ragged ragged = {.values = call.input(1)};
  int64_t rows = kinds[0] == Partition::kRowCount ? call.integers(3)[0] : call.shape(3)[0] - 1;
  if (rows < 0) return InvalidArgument("it has ", rows, " rows");
  for (int i = 3 + (kinds[0] == Partition::kRowCount); i < call.num_inputs(); ++i) {
    const Integers given = call.integers(i);
    if (kinds[i - 3] == Partition::kRowIds) {
      WEIR_ASSIGN_OR_RETURN(ragged.splits.emplace_back(), SplitsOfRowIds(given, rows));
    } else {
      if (given.size() != rows + 1)
        return InvalidArgument("input ", i, " must split ", Counted(rows, "row"));
      WEIR_RETURN_IF_ERROR(CheckSplits(given, given[rows]));
      ragged.splits.push_back(ToIntegers(call.input(i)));
    }
    rows = ragged.splits.back().back();
  }
  if (rows != call.shape(1)[0])
    return InvalidArgument("the rows have ", Counted(rows, "value"), ", but there are ",
                           call.shape(1)[0]);
  return ragged;
}

// Copies the rows [first, end) of `level`, as far as they fit, to the block that has this position.
void CopyRows(const Ragged& from, int level, int64_t first, int64_t end, Tensor& to, int64_t block,
              int64_t width) {
  const int64_t room = to.shape()[level], count = std::min(end - first, room);
  if (level == std::ssize(from.splits))
    return CopyRun(to, block * room * width, from.values, first * width, count * width);
  for (int64_t i = 0; i < count; ++i)
    CopyRows(from, level + 1, from.splits[level][first + i], from.splits[level][first + i + 1], to,
             block * room + i, width);
}

Status PadRows(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(const Ragged ragged, ReadPartitions(call));
  WEIR_ASSIGN_OR_RETURN(const Shape wanted, ReadPartialShape(call.input(0)));
  WEIR_ASSIGN_OR_RETURN(Shape shape,
                        PaddedShape(wanted, call.shape(1), call.params<std::vector<Partition>>()));
  if (shape.rank() > kMaxRank) return InvalidArgument("it has over ", kMaxRank, " axes");
  for (int axis = 0; axis <= std::ssize(ragged.splits); ++axis) {
    if (shape[axis] == kAny)
      shape.set(axis, axis == 0 ? ragged.rows() : LongestRow(ragged.splits[axis - 1]));
  }
  const Shape item = AxesFrom(call.shape(1), 1);
  Shape fallback = call.shape(2);
  while (fallback.rank() > 0 && fallback[0] == 1) fallback = AxesFrom(fallback, 1);
  if (fallback.rank() > item.rank() || fallback != AxesFrom(item, item.rank() - fallback.rank()))
    return InvalidArgument("the default's shape must be the end of ", item, ", not ",
                           call.shape(2));
  WEIR_RETURN_IF_ERROR(call.Make(0, shape));
  WEIR_RETURN_IF_ERROR(FillWith(call.output(0), call.input(2)));
  if (shape.num_elements() != 0)
    CopyRows(ragged, 0, 0, ragged.rows(), call.output(0), 0, item.num_elements());
  return {};
}

constexpr OpDef kUnraggingOps[] = {
    Measured<InferRaggedEntries, ListEntries>(
        "RaggedTensorToSparse",
        {"rt_nested_splits: Tsplits*RAGGED_RANK, rt_dense_values: T -> sparse_indices: int64, "
         "sparse_values: T, sparse_dense_shape: int64; Tsplits: type = int64",
         kIndices, kAllDTypes}),
    Measured<InferPadded, PadRows>(
        "RaggedTensorToTensor",
        {"shape: Tshape, values: T, default_value: T, row_partition_tensors: "
         "Tindex*num_row_partition_tensors -> result: T; row_partition_types: [string]",
         kIndices, kAllDTypes},
        ParsePartitions, {0, 0}),
};

}  // namespace

std::span<const OpDef> UnraggingOps() { return kUnraggingOps; }

}  // namespace weir::host
