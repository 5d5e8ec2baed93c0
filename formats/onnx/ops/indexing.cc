// Ops that pick, place or find elements by index. A negative index counts from the end.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/gather.h"
#include "weir/ops/positional.h"
#include "weir/ops/repeat.h"
#include "weir/ops/scatter.h"
#include "weir/ops/search.h"

namespace weir::onnx {
namespace {

Lowered LowerGather(Call& call) {
  const Output x = call.input(0);
  const int64_t axis = call.Int("axis", 0);
  return Gather(x, FromFront(call, call.input(1), Dim(x, axis)), {axis});
}

// A tensor like `x`, which has a rank, in which each element is its own index along `axis`.
Output IndicesAlong(const Call& call, const Output& x, int axis) {
  return Stretched(call, AlongAxis(Iota(call, Dim(x, axis)), axis, x.shape().rank()), Dims(x));
}

// The subscripts of the elements of `x` that `indices` names along `axis`, in a new last axis.
Result<Output> ElementSubscripts(const Call& call, const Output& x, const Output& indices,
                                 int axis) {
  const Output own = Knowing(CastTo(indices, kInt64), Shape::UnknownSizes(x.shape().rank()));
  WEIR_RETURN_IF_ERROR(own.status());
  std::vector<Output> subscripts;
  for (int i = 0; i < x.shape().rank(); ++i) {
    subscripts.push_back(i == axis ? FromFront(call, own, Dim(x, i)) : IndicesAlong(call, own, i));
  }
  return Stack(subscripts, -1);
}

Lowered LowerGatherElements(Call& call) {
  const Output x = call.input(0);
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(x, call.Int("axis", 0)));
  WEIR_ASSIGN_OR_RETURN(const Output subscripts, ElementSubscripts(call, x, call.input(1), axis));
  return GatherNd(x, subscripts);
}

// Subscripts into the axes of `x` from `first` on, with none negative.
Output SubscriptsFromFront(const Call& call, const Output& x, const Output& given, int64_t first) {
  const Output sizes = SliceAlong(call, Dims(x), 0, call.Scalar(first), Dim(given, -1) + first);
  return Knowing(FromFront(call, CastTo(given, kInt64), sizes), given.shape());
}

Lowered LowerGatherND(Call& call) {
  const Output x = call.input(0);
  const int64_t batch_axes = call.Int("batch_dims", 0);
  const Output subscripts = SubscriptsFromFront(call, x, call.input(1), batch_axes);
  if (batch_axes == 0) return GatherNd(x, subscripts);
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(subscripts));
  if (batch_axes < 0 || batch_axes >= rank)
    return InvalidArgument("it cannot have ", batch_axes, " batch axes");
  const Output column = SliceAlong(subscripts, rank - 1, 0, 1);
  std::vector<Output> parts;
  parts.reserve(batch_axes + 1);
  for (int axis = 0; axis < batch_axes; ++axis) parts.push_back(IndicesAlong(call, column, axis));
  parts.push_back(subscripts);
  return GatherNd(x, Concat(parts, -1));
}

Lowered Scatter(Call& call, const Output& x, const Output& subscripts, const Output& updates) {
  const std::string reduction = call.String("reduction", "none");
  if (reduction == "none") return TensorScatterUpdate(x, subscripts, updates);
  if (!kNumbers.contains(x.dtype())) return Unimplemented("that combines elements of ", x.dtype());
  if (reduction == "add") return TensorScatterAdd(x, subscripts, updates);
  if (reduction == "sub") return TensorScatterSub(x, subscripts, updates);
  if (reduction == "max") return TensorScatterMax(x, subscripts, updates);
  if (reduction == "min") return TensorScatterMin(x, subscripts, updates);
  if (reduction != "mul") return Unimplemented("with the reduction '", reduction, "'");
  const Output count = call.Fold(NumElementsOf(x, kInt64));
  const Output places = GatherNd(Reshaped(call, Iota(call, count), Dims(x)), subscripts);
  return x * Reshaped(call, UnsortedSegmentProd(updates, places, count), Dims(x));
}

Lowered LowerScatterElements(Call& call) {
  const Output x = call.input(0);
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(x, call.Int("axis", 0)));
  WEIR_ASSIGN_OR_RETURN(const Output subscripts, ElementSubscripts(call, x, call.input(1), axis));
  return Scatter(call, x, subscripts, call.input(2));
}

Lowered LowerScatterND(Call& call) {
  const Output x = call.input(0);
  return Scatter(call, x, SubscriptsFromFront(call, x, call.input(1), 0), call.input(2));
}

// Writes a run of rows into each batch entry's cache.
Lowered LowerTensorScatter(Call& call) {
  const Output cache = call.input(0), update = call.input(1);
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(cache, call.Int("axis", -2)));
  if (axis == 0) return InvalidArgument("its axis is that of the batch");
  const std::string mode = call.String("mode", "linear");
  if (mode != "linear" && mode != "circular") return Unimplemented("in the mode '", mode, "'");
  const Output grid =
      Knowing(Filled(call, Dims(update, 0, axis + 1), 0), Shape::UnknownSizes(axis + 1));
  WEIR_RETURN_IF_ERROR(grid.status());
  std::vector<Output> subscripts;
  for (int i = 0; i <= axis; ++i) subscripts.push_back(IndicesAlong(call, grid, i));
  Output& rows = subscripts.back();
  if (call.has(2)) rows = rows + AlongAxis(call.input(2), 0, axis + 1);
  if (mode == "circular") rows = FloorMod(rows, Dim(cache, axis));
  return TensorScatterUpdate(cache, Stack(subscripts, -1), update);
}

Lowered LowerCompress(Call& call) {
  const Output x = call.has("axis") ? call.input(0) : Reshape(call.input(0), {-1});
  return Gather(x, Reshape(Where(call.input(1)), {-1}), {call.Int("axis", 0)});
}

Lowered LowerNonZero(Call& call) {
  if (call.input(0).dtype() == kString) return Unimplemented("of strings");
  return Transpose(Where(call.input(0)), {1, 0});
}

Lowered LowerOneHot(Call& call) {
  const Output depth = call.Fold(CastTo(AsScalar(call.input(1)), kInt32)), values = call.input(2);
  Output indices = CastTo(call.input(0), kInt64);
  if (call.opset() >= 11) indices = FromFront(call, indices, depth);
  return OneHot(indices, depth, At(values, 1), At(values, 0), call.Int("axis", -1));
}

// The same elements in the opposite order of size. It undoes itself.
Output Flipped(const Output& x) {
  if (kFloats.contains(x.dtype())) return -x;
  return kSignedIntegers.contains(x.dtype()) ? -1 - x : Highest(x.dtype()) - x;
}

Lowered LowerTopK(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(call.input(0), call.Int("axis", -1)));
  const int last = call.input(0).shape().rank() - 1;
  const Output k =
      call.opset() < 10 ? call.Scalar(call.Required<int64_t>("k")) : AsScalar(call.input(1));
  const bool largest = call.Flag("largest", true);
  call.Ignore("sorted");
  const Output x = MoveAxis(call.input(0), axis, last);
  const auto [values, indices] = TopK(largest ? x : Flipped(x), call.Fold(k));
  return Outputs{MoveAxis(largest ? values : Flipped(values), last, axis),
                 MoveAxis(Cast(indices, kInt64), last, axis)};
}

Lowered LowerUnique(Call& call) {
  Output x = call.input(0);
  if (call.has("axis")) {
    WEIR_RETURN_IF_ERROR(KnownAxis(x, call.Int("axis", 0)).status());
    if (x.shape().rank() != 1) return Unimplemented("of slices");
  }
  x = Reshape(x, {-1});
  const auto [values, groups, counts] = Unique(x, kInt64);
  const Output count = Dim(values, 0);
  const Output firsts = UnsortedSegmentMin(Iota(call, Dim(x, 0)), groups, count);
  if (!call.Flag("sorted", true)) return Outputs{values, firsts, groups, counts};
  if (x.dtype() == kString) return Unimplemented("that sorts strings");
  const Output keys = x.dtype() == kBool ? Cast(values, kUInt8) : values;
  const Output order = Cast(TopK(Flipped(keys), count).indices, kInt64);
  return Outputs{Gather(values, order), Gather(firsts, order),
                 Gather(InvertPermutation(order), groups), Gather(counts, order)};
}

constexpr OpRow kIndexingRows[] = {
    {"Compress", 2, LowerCompress},
    {"Gather", 2, LowerGather},
    {"GatherElements", 2, LowerGatherElements},
    {"GatherND", 2, LowerGatherND},
    {"NonZero", 1, LowerNonZero},
    {"OneHot", 3, LowerOneHot},
    {"Scatter", 3, LowerScatterElements},
    {"ScatterElements", 3, LowerScatterElements},
    {"ScatterND", 3, LowerScatterND},
    {"TensorScatter", {2, 3}, LowerTensorScatter},
    {"TopK", {1, 2}, LowerTopK},
    {"Unique", 1, LowerUnique},
};

}  // namespace

std::span<const OpRow> IndexingRows() { return kIndexingRows; }

}  // namespace weir::onnx
