// Ops that make and select ragged tensors.

#include <algorithm>
#include <cmath>

#include "weir/core/variant.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/sparse/families.h"
#include "weir/ops/host/sparse/ragged_tensor.h"

namespace weir::host {
namespace {

Params ParseSplitsType(AttrReader& attrs) {
  return Params::Of(ParseDType(attrs, "Tsplits", kIndices));
}

// The arguments are vectors of one length, or scalars.
Status InferRanges(Inference& node) {
  Shape rows = {kAny};
  bool all_scalars = true;
  for (int i = 0; i < 3; ++i) {
    all_scalars &= node.shape(i).rank() == 0;
    if (node.shape(i).rank() <= 0) continue;
    WEIR_ASSIGN_OR_RETURN(rows, Expect(node, i, "each argument that is no scalar", rows));
  }
  node.AddOutput(node.params<DType>(), {all_scalars ? 2 : rows[0] == kAny ? kAny : rows[0] + 1});
  node.AddOutput(node.dtype(0), {kAny});
  return {};
}

constexpr DTypeSet kRangeDTypes = {kInt32, kInt64, kFloat32, kFloat64};

template <typename T>
Status MakeRangesOf(const HostCall& call) {
  const auto argument = [&](int i, int64_t row) {
    return call.in<T>(i)[call.shape(i).rank() == 0 ? 0 : row];
  };
  Ints splits(call.output(0).num_elements());
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
    using Wide = std::conditional_t<std::integral<T>, long double, T>;
    const Wide step = argument(2, row),
               count = std::ceil((static_cast<Wide>(argument(1, row)) - argument(0, row)) / step);
    if (step == 0 || !(count < 0x1p40))
      return InvalidArgument("the range of row ", row,
                             step == 0 ? " has the step 0" : " is too long");
    WEIR_ASSIGN_OR_RETURN(splits[row + 1],
                          AddSizes(splits[row], static_cast<int64_t>(std::max<Wide>(count, 0))));
  }
  WEIR_RETURN_IF_ERROR(call.Make(1, {splits.back()}));
  const std::span values = call.out<T>(1);
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i)
      values[i] = i == splits[row] ? argument(0, row) : values[i - 1] + argument(2, row);
  }
  return call.GiveIntegers(0, splits);
}

Status MakeRanges(const HostCall& call) {
  return VisitDType<kRangeDTypes>(call.input(0).dtype(), [&]<typename T>(std::type_identity<T>) {
    return MakeRangesOf<T>(call);
  });
}

Params ParseGatheredRank(AttrReader& attrs) {
  return Params::Of(ParseOutputCount(attrs, "OUTPUT_RAGGED_RANK", 0));
}

Shape WithOpenRows(const Shape& values) {
  return values.rank() > 0 ? Joined({kAny}, AxesFrom(values, 1)) : Shape::UnknownRank();
}

Status InferRaggedGather(Inference& node) {
  const int levels = node.num_inputs() - 2, rank = node.shape(levels + 1).rank();
  WEIR_RETURN_IF_ERROR(ExpectRagged(node, levels));
  if (rank != kAny && levels + rank - 1 != node.params<int>())
    return InvalidArgument("the result has ", levels + rank - 1, " ragged axes, not ",
                           node.params<int>());
  for (int i = 0; i < node.params<int>(); ++i) node.AddOutput(node.dtype(0), {kAny});
  node.AddOutput(node.dtype(levels), WithOpenRows(node.shape(levels)));
  return {};
}

Status GatherRows(const HostCall& call) {
  const int levels = call.num_inputs() - 2;
  WEIR_ASSIGN_OR_RETURN(const Ragged from, Ragged::Of(call, levels));
  const Integers rows = call.integers(levels + 1);
  RaggedJoiner joiner(levels);
  for (int64_t i = 0; i < rows.size(); ++i) {
    if (rows[i] < 0 || rows[i] >= from.rows())
      return InvalidArgument("index ", i, " is ", rows[i], ", not in [0, ", from.rows(), ")");
    joiner.Append(from, rows[i], rows[i] + 1);
  }
  WEIR_ASSIGN_OR_RETURN(Ragged result, std::move(joiner).Finish(from.values.dtype(),
                                                                AxesFrom(from.values.shape(), 1)));
  const Shape& shape = call.shape(levels + 1);
  if (shape.rank() == 0) result.splits.erase(result.splits.begin());
  for (int axis = shape.rank() - 1; axis > 0; --axis) {  // The axes of the indices come first.
    WEIR_RETURN_IF_ERROR(CheckTensor(kInt64, AxesOf(shape, 0, axis)));
    Ints& even =
        *result.splits.emplace(result.splits.begin(), AxesOf(shape, 0, axis).num_elements() + 1);
    for (int64_t row = 0; row < std::ssize(even); ++row) even[row] = row * shape[axis];
  }
  return result.Give(call);
}

// tf.map_fn takes a ragged tensor through a loop as a batch of opaque rows. Here each is a list of
// its splits and its values.
Tensor Boxed(const Ragged& ragged) {
  auto parts = std::make_shared<TensorList>();
  for (const Ints& splits : ragged.splits)
    parts->items.push_back(Tensor::Of(splits, {std::ssize(splits)}));
  parts->items.push_back(ragged.values);
  return Box(std::move(parts));
}

Result<Ragged> Unboxed(const Tensor& box, DType dtype, size_t levels) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* parts, Unbox<TensorList>(box));
  const Status mismatch =
      InvalidArgument("it needs ragged tensors of ", dtype, " with ", levels, " ragged axes");
  if (parts->items.size() != levels + 1) return mismatch;
  Ragged ragged = {.values = parts->items.back()};
  if (ragged.values.dtype() != dtype || ragged.values.device() != kCpu ||
      (levels > 0 && ragged.values.shape().rank() == 0))
    return mismatch;
  for (size_t i = 0; i < levels; ++i) {
    const Tensor& splits = parts->items[i];
    if (splits.dtype() != kInt64 || splits.device() != kCpu) return mismatch;
    WEIR_RETURN_IF_ERROR(CheckSplits(Integers(splits), i + 1 < levels
                                                           ? parts->items[i + 1].num_elements() - 1
                                                           : ragged.values.shape()[0]));
    ragged.splits.push_back(ToIntegers(splits));
  }
  return ragged;
}

Params ParseBatched(AttrReader& attrs) { return Params::Of(attrs.Get<bool>("batched_input")); }

Status InferBoxed(Inference& node) {
  node.AddOutput(kVariant, node.params<bool>() ? Shape{kAny} : Shape());
  if (node.params<bool>() && node.shape(0).rank() == 0)
    return InvalidArgument("a batch must have at least 1 axis");
  return ExpectRagged(node, node.num_inputs() - 1);
}

Status BoxRows(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(const Ragged whole, Ragged::Of(call, call.num_inputs() - 1));
  if (!call.params<bool>()) {
    call.output(0) = Boxed(whole);
    return {};
  }
  auto batch = std::make_shared<TensorList>();
  const Shape item = AxesFrom(whole.values.shape(), 1);
  for (int64_t row = 0; row < whole.rows(); ++row) {
    RaggedJoiner joiner(whole.splits.size());
    joiner.Append(whole, row, row + 1);
    WEIR_ASSIGN_OR_RETURN(Ragged one, std::move(joiner).Finish(whole.values.dtype(), item));
    if (one.splits.empty()) {
      one.values = one.values.Reshaped(item);
    } else {
      one.splits.erase(one.splits.begin());
    }
    batch->items.push_back(Boxed(one));
  }
  call.output(0) = BoxBatch(std::move(batch));
  return {};
}

struct Unboxing {
  int levels;
  DType splits;
  DType values;
};

Params ParseUnboxing(AttrReader& attrs) {
  return Params::Of(Unboxing{ParseOutputCount(attrs, "output_ragged_rank", 0),
                             ParseDType(attrs, "Tsplits", kIndices),
                             ParseDType(attrs, "Tvalues", kAllDTypes)});
}

Status InferUnboxed(Inference& node) {
  const auto& [levels, splits, values] = node.params<Unboxing>();
  if (node.shape(0).rank() > std::min(levels, 1))
    return InvalidArgument("it needs one ragged tensor, or a vector of rows");
  for (int i = 0; i < levels; ++i) node.AddOutput(splits, {kAny});
  node.AddOutput(values, Shape::UnknownRank());
  return {};
}

Status UnboxRows(const HostCall& call) {
  const auto& [levels, splits, dtype] = call.params<Unboxing>();
  if (call.shape(0).rank() == 0) {
    WEIR_ASSIGN_OR_RETURN(const Ragged ragged, Unboxed(call.input(0), dtype, levels));
    return ragged.Give(call);
  }
  WEIR_ASSIGN_OR_RETURN(const TensorList* batch, Unbox<TensorList>(call.input(0)));
  std::vector<Ragged> rows(batch->items.size());
  RaggedJoiner joiner(levels - 1);
  Ints outer = {0};
  Shape item;
  for (size_t i = 0; i < rows.size(); ++i) {
    WEIR_ASSIGN_OR_RETURN(rows[i], Unboxed(batch->items[i], dtype, levels - 1));
    const Shape& shape = rows[i].values.shape();
    if (shape.rank() == 0 || (i > 0 && AxesFrom(shape, 1) != item))
      return InvalidArgument("the values of row ", i, " have the shape ", shape);
    item = AxesFrom(shape, 1);
    joiner.Append(rows[i], 0, rows[i].rows());
    outer.push_back(outer.back() + rows[i].rows());
  }
  WEIR_ASSIGN_OR_RETURN(Ragged whole, std::move(joiner).Finish(dtype, item));
  whole.splits.insert(whole.splits.begin(), std::move(outer));
  return whole.Give(call);
}

constexpr OpDef kRaggedOps[] = {
    Measured<InferRaggedGather, GatherRows>(
        "RaggedGather",
        {"params_nested_splits: Tsplits*PARAMS_RAGGED_RANK, params_dense_values: Tvalues, indices: "
         "Tindices -> output_nested_splits: Tsplits*OUTPUT_RAGGED_RANK, output_dense_values: "
         "Tvalues; Tsplits: type = int64",
         kIndices, kAllDTypes},
        ParseGatheredRank),
    Measured<InferRanges, MakeRanges>(
        "RaggedRange",
        {"starts: T, limits: T, deltas: T -> rt_nested_splits: Tsplits, rt_dense_values: T; T: "
         "type = int32, Tsplits: type = int64",
         kRangeDTypes},
        ParseSplitsType),
    Measured<InferUnboxed, UnboxRows>(
        "RaggedTensorFromVariant",
        "encoded_ragged: variant -> output_nested_splits: Tsplits*output_ragged_rank, "
        "output_dense_values: Tvalues; input_ragged_rank: int, Tsplits: type = int64",
        ParseUnboxing),
    Measured<InferBoxed, BoxRows>(
        "RaggedTensorToVariant",
        {"rt_nested_splits: Tsplits*RAGGED_RANK?, rt_dense_values: Tvalues -> encoded_ragged: "
         "variant; Tsplits: type = int64, batched_input: bool",
         kIndices, kAllDTypes},
        ParseBatched),
};

}  // namespace

std::span<const OpDef> RaggedOps() { return kRaggedOps; }

}  // namespace weir::host
