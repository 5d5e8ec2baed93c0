// Ops that rearrange the entries of sparse tensors.

#include <algorithm>
#include <numeric>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/sparse/coordinates.h"
#include "weir/ops/host/sparse/families.h"

namespace weir::host {
namespace {

Params ParseValidation(AttrReader& attrs) {
  return Params::Of(attrs.Get<bool>("validate_indices"));
}

// The indices may also be a vector or a scalar, for a result with one axis.
Status InferDensified(Inference& node) {
  const Shape& indices = node.shape(0);
  if (indices.rank() > 2) return InvalidArgument("the indices must have at most 2 axes");
  WEIR_RETURN_IF_ERROR(
      Expect(node, 1, "the sizes", {indices.rank() == 2 || !indices.has_rank() ? indices[1] : 1})
          .status());
  if (node.shape(2).rank() > 0)
    WEIR_RETURN_IF_ERROR(
        Expect(node, 2, "the values", {indices.rank() == 0 ? 1 : indices[0]}).status());
  WEIR_RETURN_IF_ERROR(Expect(node, 3, "the default", {}).status());
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(node, 1));
  node.AddOutput(node.dtype(2), shape);
  return {};
}

Status Densify(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(call.input(1)));
  WEIR_RETURN_IF_ERROR(call.Make(0, shape));
  WEIR_RETURN_IF_ERROR(FillWith(call.output(0), call.input(3)));
  const Integers indices = call.integers(0);
  const int64_t entries = call.shape(0).rank() == 0 ? 1 : call.shape(0)[0];
  Ints index(shape.rank());
  for (int64_t entry = 0, last = -1; entry < entries; ++entry) {
    int64_t position = 0;
    for (int axis = 0; axis < shape.rank(); ++axis)
      index[axis] = indices[entry * shape.rank() + axis];
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (index[axis] < 0 || index[axis] >= shape[axis] || shape.num_elements() == 0)
        return OutsideShape(entry, index, shape.sizes());
      position = position * shape[axis] + index[axis];
    }
    if (call.params<bool>() && position <= last)
      return InvalidArgument("entry ", entry, " has the index ", ListToString(index), ", which is ",
                             position == last ? "repeated" : "out of order");
    CopyRun(call.output(0), last = position, call.input(2), call.shape(2).rank() == 0 ? 0 : entry,
            1);
  }
  return {};
}

// Outputs 0 and 1 get the entries in `order`, with each index less `origin`, unless that is empty.
Status GiveEntries(const HostCall& call, const Coordinates& indices, const Ints& order,
                   std::span<const int64_t> origin = {}) {
  WEIR_RETURN_IF_ERROR(call.Make(0, {std::ssize(order), indices.rank()}));
  WEIR_RETURN_IF_ERROR(call.Make(1, {std::ssize(order)}));
  int64_t* to = call.out<int64_t>(0).data();
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    for (int64_t axis = 0; axis < indices.rank(); ++axis)
      *to++ = indices[order[i]][axis] - (origin.empty() ? 0 : origin[axis]);
    CopyRun(call.output(1), i, call.input(1), order[i], 1);
  }
  return {};
}

Status InferReordered(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const SparseSizes sizes, ExpectSparse(node, 0, 1, 2));
  node.AddOutput(kInt64, {kAny, sizes.rank});
  node.AddOutput(node.dtype(1), {kAny});
  return {};
}

Status Reorder(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(const Coordinates indices, Coordinates::Of(call, 0, 2));
  return GiveEntries(call, indices, indices.Order());
}

Status InferSparseSlice(Inference& node) {
  WEIR_RETURN_IF_ERROR(InferReordered(node));
  WEIR_ASSIGN_OR_RETURN(const Shape start, Expect(node, 3, "the start", node.shape(2)));
  WEIR_RETURN_IF_ERROR(Expect(node, 4, "the sizes of the slice", start).status());
  node.AddOutput(kInt64, {start[0]});
  return {};
}

Status SliceEntries(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(const Coordinates indices, Coordinates::Of(call, 0, 2));
  const std::span start = call.in<int64_t>(3), wanted = call.in<int64_t>(4);
  const std::span sizes = call.out<int64_t>(2);
  for (int64_t axis = 0; axis < indices.rank(); ++axis) {
    if (start[axis] < 0 || wanted[axis] < 0)
      return InvalidArgument("the start and the sizes cannot be negative");
    sizes[axis] = std::clamp<int64_t>(indices.shape()[axis] - start[axis], 0, wanted[axis]);
  }
  Ints kept;
  for (int64_t entry = 0; entry < indices.size(); ++entry) {
    bool inside = true;
    for (int64_t axis = 0; axis < indices.rank(); ++axis)
      inside &=
          indices[entry][axis] >= start[axis] && indices[entry][axis] - start[axis] < sizes[axis];
    if (inside) kept.push_back(entry);
  }
  return GiveEntries(call, indices, kept, start);
}

Status InferSparseReshape(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const SparseSizes sizes, ExpectSparse(node, 0, -1, 1));
  WEIR_ASSIGN_OR_RETURN(const Shape rank, Expect(node, 2, "the new sizes", {kAny}));
  node.AddOutput(kInt64, {sizes.entries, rank[0]});
  node.AddOutput(kInt64, rank);
  return {};
}

Status ReshapeEntries(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(const Coordinates indices, Coordinates::Of(call, 0, 1));
  const std::span sizes = call.out<int64_t>(1);
  std::ranges::copy(call.in<int64_t>(2), sizes.begin());
  const int64_t count = Shape(indices.shape()).num_elements();
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    const int64_t others = Shape(sizes).num_elements();
    *open = others > 0 ? count / others : -1;
  }
  if (count < 0 || Shape(sizes).num_elements() != count)
    return InvalidArgument("cannot reshape ", ListToString(indices.shape()), " to ",
                           ListToString(call.in<int64_t>(2)));
  for (int64_t entry = 0, rank = std::ssize(sizes); entry < indices.size(); ++entry) {
    int64_t position = 0;
    for (int64_t axis = 0; axis < indices.rank(); ++axis)
      position = position * indices.shape()[axis] + indices[entry][axis];
    for (int64_t axis = rank - 1; axis >= 0; position /= sizes[axis--])
      call.out<int64_t>(0)[entry * rank + axis] = position % sizes[axis];
  }
  return {};
}

Status InferFilledRows(Inference& node) {
  WEIR_RETURN_IF_ERROR(InferReordered(node));
  WEIR_RETURN_IF_ERROR(Expect(node, 3, "the default", {}).status());
  node.AddOutput(kBool, {kAny});
  node.AddOutput(kInt64, {node.shape(0)[0]});
  return node.shape(2)[0] == 0 ? InvalidArgument("it must have at least 1 axis") : Status();
}

// Only the rows are checked, as feature columns leave other sizes too small.
Status FillEmptyRows(const HostCall& call) {
  const std::span indices = call.in<int64_t>(0), shape = call.in<int64_t>(2);
  const int64_t rank = std::ssize(shape), entries = call.shape(0)[0], rows = shape[0];
  if (rows < 0) return InvalidArgument("it has ", rows, " rows");
  WEIR_RETURN_IF_ERROR(call.Make(2, {rows}));
  std::vector<int64_t, ChargedAllocator<int64_t>> next(
      rows);  // Each row's count, and then where its next entry goes.
  for (int64_t entry = 0; entry < entries; ++entry) {
    const int64_t row = indices[entry * rank];
    if (row < 0 || row >= rows)
      return OutsideShape(entry, indices.subspan(entry * rank, rank), shape);
    ++next[row];
  }
  const int64_t total = entries + std::ranges::count(next, 0);
  WEIR_RETURN_IF_ERROR(call.Make(0, {total, rank}));
  WEIR_RETURN_IF_ERROR(call.Make(1, {total}));
  const std::span filled = call.out<int64_t>(0);
  std::ranges::fill(filled, 0);
  for (int64_t row = 0, first = 0; row < rows; ++row) {
    const int64_t count = std::exchange(next[row], first);
    call.out<bool>(2)[row] = count == 0;
    if (count == 0) {
      filled[first * rank] = row;
      CopyRun(call.output(1), first, call.input(3), 0, 1);
    }
    first += std::max<int64_t>(count, 1);
  }
  for (int64_t entry = 0; entry < entries; ++entry) {
    const int64_t to = call.out<int64_t>(3)[entry] = next[indices[entry * rank]]++;
    std::copy_n(&indices[entry * rank], rank, &filled[to * rank]);
    CopyRun(call.output(1), to, call.input(1), entry, 1);
  }
  return {};
}

Params ParseJoinedAxis(AttrReader& attrs) { return Params::Of(attrs.Get<int64_t>("concat_dim")); }

Status InferSparseConcat(Inference& node) {
  const int parts = node.num_inputs() / 3;
  if (node.num_inputs() % 3 != 0)
    return InvalidArgument("it must have three inputs for each tensor");
  Shape rank = {kAny};
  for (int i = 0; i < parts; ++i) {
    WEIR_ASSIGN_OR_RETURN(const SparseSizes sizes, ExpectSparse(node, i, parts + i, 2 * parts + i));
    WEIR_ASSIGN_OR_RETURN(rank, Merge(rank, {sizes.rank}));
  }
  node.AddOutput(kInt64, {kAny, rank[0]});
  node.AddOutput(node.dtype(parts), {kAny});
  node.AddOutput(kInt64, rank);
  return {};
}

Status ConcatEntries(const HostCall& call) {
  const int parts = call.num_inputs() / 3;
  const std::span sizes = call.out<int64_t>(2);
  const int64_t rank = std::ssize(sizes);
  WEIR_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(call.params<int64_t>(), static_cast<int>(rank)));
  std::ranges::copy(call.in<int64_t>(2 * parts), sizes.begin());
  sizes[axis] = 0;
  Ints all;
  std::vector<std::pair<int, int64_t>> sources;
  for (int part = 0; part < parts; ++part) {
    WEIR_ASSIGN_OR_RETURN(const Coordinates indices, Coordinates::Of(call, part, 2 * parts + part));
    for (int other = 0; other < rank; ++other) {
      if (other != axis && indices.shape()[other] != sizes[other])
        return InvalidArgument("tensor ", part, " has the shape ", ListToString(indices.shape()),
                               ", which differs from the first one's along axis ", other);
    }
    for (int64_t entry = 0; entry < indices.size(); ++entry) {
      all.insert(all.end(), indices[entry].begin(), indices[entry].end());
      all[sources.size() * rank + axis] += static_cast<uint64_t>(sizes[axis]);
      sources.emplace_back(parts + part, entry);
    }
    WEIR_ASSIGN_OR_RETURN(sizes[axis], AddSizes(sizes[axis], indices.shape()[axis]));
  }
  Ints order(sources.size());
  std::iota(order.begin(), order.end(), 0);
  const auto index = [&](int64_t entry) { return std::span(all).subspan(entry * rank, rank); };
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare, index);
  WEIR_RETURN_IF_ERROR(call.Make(0, {std::ssize(order), rank}));
  WEIR_RETURN_IF_ERROR(call.Make(1, {std::ssize(order)}));
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    std::ranges::copy(index(order[i]), &call.out<int64_t>(0)[i * rank]);
    CopyRun(call.output(1), i, call.input(sources[order[i]].first), sources[order[i]].second, 1);
  }
  return {};
}

constexpr OpDef kSparseOps[] = {
    Measured<InferSparseConcat, ConcatEntries>(
        "SparseConcat",
        {"indices: int64*N, values: T*N, shapes: int64*N -> output_indices: int64, output_values: "
         "T, output_shape: int64; concat_dim: int",
         kAllDTypes},
        ParseJoinedAxis),
    Measured<InferFilledRows, FillEmptyRows>(
        "SparseFillEmptyRows",
        {"indices: int64, values: T, dense_shape: int64, default_value: T -> output_indices: "
         "int64, output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
         kAllDTypes}),
    Measured<InferReordered, Reorder>("SparseReorder",
                                      {"input_indices: int64, input_values: T, input_shape: int64 "
                                       "-> output_indices: int64, output_values: T",
                                       kAllDTypes}),
    Measured<InferSparseReshape, ReshapeEntries>(
        "SparseReshape",
        "input_indices: int64, input_shape: int64, new_shape: int64 -> output_indices: int64, "
        "output_shape: int64"),
    Measured<InferSparseSlice, SliceEntries>(
        "SparseSlice", {"indices: int64, values: T, shape: int64, start: int64, size: int64 -> "
                        "output_indices: int64, output_values: T, output_shape: int64",
                        kAllDTypes}),
    Measured<InferDensified, Densify>(
        "SparseToDense",
        {"sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T -> "
         "dense: T; validate_indices: bool = true",
         kIndices, kAllDTypes},
        ParseValidation, {1, 1}),
};

}  // namespace

std::span<const OpDef> SparseOps() { return kSparseOps; }

}  // namespace weir::host
