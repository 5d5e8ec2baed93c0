#include "weir/ops/host/records/features.h"

#include <algorithm>

#include "weir/core/memory.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/records/example_reader.h"

namespace weir::host {
namespace {

constexpr DTypeSet kFeatureDTypes = {kString, kFloat32, kInt64};

bool IsPadded(const Shape& shape) { return shape.rank() > 0 && shape[0] == kAny; }

Status InFeature(const Status& status, std::string_view key, int64_t row) {
  return status.WithContext(absl::StrCat("the feature ", Quoted(key), " of row ", row));
}

// One feature of a batch. With `steps`, each record has a list of them, and the column a row for
// each.
struct BatchFeature {
  std::string_view key;
  std::span<const Found> found;
  FeatureColumn column;
  Ints steps;

  int64_t RecordOf(int64_t row) const {
    return steps.empty() ? row : std::ranges::upper_bound(steps, row) - steps.begin() - 1;
  }
  Status Blame(const Status& status, int64_t row) const {
    return InFeature(status, key, RecordOf(row));
  }
};

Result<BatchFeature> ReadFeature(const FeatureIndex& index, std::string_view key, DType dtype,
                                 bool is_list) {
  BatchFeature feature = {key, index[key]};
  std::vector<Found> steps;
  if (is_list) feature.steps = {0};
  for (int64_t row = 0; is_list && row < std::ssize(feature.found); ++row) {
    if (const Status status = AppendSteps(feature.found[row].value_or(""), steps); !status.ok())
      return InFeature(status, key, row);
    feature.steps.push_back(std::ssize(steps));
  }
  const Status status = ReadColumn(is_list ? steps : feature.found, dtype, feature.column);
  if (!status.ok())
    return IsTemporary(status) ? status
                               : feature.Blame(status, std::ssize(feature.column.splits) - 1);
  return feature;
}

// The three outputs are `apart` from each other.
Status GiveSparse(BatchFeature& feature, const HostCall& call, int output, int apart) {
  const bool batched = call.shape(0).rank() == 1, is_list = !feature.steps.empty();
  Ints shape(call.shape(0).begin(), call.shape(0).end());
  if (is_list) shape.push_back(LongestRow(feature.steps));
  shape.push_back(LongestRow(feature.column.splits));
  WEIR_RETURN_IF_ERROR(call.Make(output, {feature.column.splits.back(), std::ssize(shape)}));
  int64_t* index = call.out<int64_t>(output).data();
  for (int64_t row = 0; row + 1 < std::ssize(feature.column.splits); ++row) {
    const int64_t record = feature.RecordOf(row);
    for (int64_t i = 0; i < feature.column.count(row); ++i) {
      if (batched) *index++ = record;
      if (is_list) *index++ = row - feature.steps[record];
      *index++ = i;
    }
  }
  call.output(output + apart) = std::move(feature.column.values);
  return call.GiveIntegers(output + 2 * apart, shape);
}

Status GiveRagged(BatchFeature& feature, const HostCall& call, int output, int apart) {
  call.output(output) = std::move(feature.column.values);
  if (!feature.steps.empty())
    WEIR_RETURN_IF_ERROR(call.GiveIntegers(output += apart, feature.steps));
  return call.GiveIntegers(output + apart, feature.column.splits);
}

Status WrongCount(int64_t count, const Shape& shape) {
  return InvalidArgument("it has ", Counted(count, "value"), ", but its shape is ", shape);
}

Status GiveDense(BatchFeature& feature, const Shape& shape, const Tensor& fallback,
                 const HostCall& call, int output) {
  FeatureColumn& column = feature.column;
  const int64_t width = shape.num_elements();
  const auto is_missing = [&](int64_t row) { return feature.found[row].value_or("").empty(); };
  for (int64_t row = 0; row < std::ssize(feature.found); ++row) {
    if (column.count(row) == width) continue;
    if (!is_missing(row)) return feature.Blame(WrongCount(column.count(row), shape), row);
    if (fallback.num_elements() != width)
      return feature.Blame(InvalidArgument("it is missing, and has no default"), row);
  }
  Tensor& dense = call.output(output);
  if (column.values.num_elements() == dense.num_elements()) {
    TensorAccess::SetShape(column.values, dense.shape());
    dense = std::move(column.values);
    return {};
  }
  for (int64_t row = 0; row < std::ssize(feature.found); ++row) {
    is_missing(row) ? CopyRun(dense, row * width, fallback, 0, width)
                    : CopyRun(dense, row * width, column.values, column.splits[row], width);
  }
  return {};
}

// Each record has the items from starts[record] up to starts[record + 1], each of the shape `item`.
Status GivePadded(const Tensor& values, const Ints& starts, const Shape& item,
                  const Tensor& padding, const HostCall& call, int output) {
  const int64_t longest = LongestRow(starts), width = item.num_elements();
  WEIR_RETURN_IF_ERROR(call.Make(output, Joined(call.shape(0), Joined({longest}, item))));
  WEIR_RETURN_IF_ERROR(FillWith(call.output(output), padding));
  for (int64_t row = 0; row + 1 < std::ssize(starts); ++row) {
    CopyRun(call.output(output), row * longest * width, values, starts[row] * width,
            (starts[row + 1] - starts[row]) * width);
  }
  return {};
}

Status GiveOpenDense(const BatchFeature& feature, const Shape& shape, const Tensor& padding,
                     const HostCall& call, int output) {
  const Shape item = AxesFrom(shape, 1);
  Ints starts = feature.column.splits;
  for (int64_t row = 0; row + 1 < std::ssize(starts); ++row) {
    if (feature.column.count(row) % item.num_elements() != 0)
      return feature.Blame(WrongCount(feature.column.count(row), shape), row);
    starts[row + 1] /= item.num_elements();
  }
  return GivePadded(feature.column.values, starts, item, padding, call, output);
}

// The second output has the number of steps in each record.
Status GiveDenseList(const BatchFeature& feature, const Shape& shape, bool may_lack,
                     const HostCall& call, int output, int apart) {
  for (int64_t record = 0; record < std::ssize(feature.found); ++record) {
    if (!feature.found[record] && !may_lack)
      return InFeature(InvalidArgument("it is missing"), feature.key, record);
    call.out<int64_t>(output + apart)[record] = feature.steps[record + 1] - feature.steps[record];
  }
  for (int64_t step = 0; step < feature.steps.back(); ++step) {
    if (feature.column.count(step) != shape.num_elements())
      return feature.Blame(WrongCount(feature.column.count(step), shape), step);
  }
  return GivePadded(feature.column.values, feature.steps, shape,
                    Tensor::Zeros(call.output_dtype(output), {}), call, output);
}

// Calls give_dense(feature, position among the dense ones, output) for those.
Status GiveAll(const Features& features, std::span<const std::string_view> keys,
               const HostCall& call, int output, const auto& give_dense) {
  WEIR_ASSIGN_OR_RETURN(
      const FeatureIndex index,
      FeatureIndex::Of(call.strings(0),
                       features.are_lists ? FeatureIndex::kFeatureLists : FeatureIndex::kFeatures,
                       keys));
  const std::string_view* key = keys.data();
  for (const std::vector<DType>* kind : {&features.sparse, &features.dense, &features.ragged}) {
    const int count = static_cast<int>(kind->size());
    for (int i = 0; i < count; ++i) {
      WEIR_ASSIGN_OR_RETURN(BatchFeature feature,
                            ReadFeature(index, *key++, (*kind)[i], features.are_lists));
      WEIR_RETURN_IF_ERROR(kind == &features.dense
                               ? give_dense(feature, i, output + i)
                               : (kind == &features.sparse ? GiveSparse : GiveRagged)(
                                     feature, call, output + i, count));
    }
    output += count * (kind == &features.sparse ? 3 : features.are_lists ? 2 : 1);
  }
  return {};
}

}  // namespace

Features ParseFeatures(AttrReader& attrs, std::string_view prefix, std::string_view dense_types) {
  const auto dtypes = [&](const std::string& name, DTypeSet allowed) {
    auto list = attrs.Optional<std::vector<DType>>(name, {});
    if (!std::ranges::all_of(list, [&](DType dtype) { return allowed.contains(dtype); }))
      attrs.Fail(name, absl::StrCat("may only have ", allowed.ToString()));
    if (list.size() > kMostOutputs) attrs.Fail(name, "is too long");
    return list;
  };
  const std::string shapes = absl::StrCat(prefix, "dense_shapes"),
                    splits = absl::StrCat(prefix, "ragged_split_types");
  Features features = {dtypes(absl::StrCat(prefix, "sparse_types"), kFeatureDTypes),
                       dtypes(std::string(dense_types), kFeatureDTypes),
                       attrs.Optional<std::vector<Shape>>(shapes, {}),
                       dtypes(absl::StrCat(prefix, "ragged_value_types"), kFeatureDTypes),
                       dtypes(splits, kIndices),
                       prefix == "feature_list_"};
  const auto is_usable = [&](const Shape& shape) {
    return IsPadded(shape) && !features.are_lists ? AxesFrom(shape, 1).num_elements() > 0
                                                  : shape.num_elements() >= 0;
  };
  if (features.dense_shapes.size() != features.dense.size() ||
      !std::ranges::all_of(features.dense_shapes, is_usable))
    attrs.Fail(shapes, "must have a shape for each dense feature");
  if (features.ragged_splits.size() != features.ragged.size())
    attrs.Fail(splits, "must have a dtype for each ragged feature");
  return features;
}

Status InferFeatures(const Features& features, Inference& node) {
  const Shape& batch = node.shape(0);
  if (batch.rank() > 1) return InvalidArgument("the records must be a scalar or a vector");
  const int64_t rank = batch.has_rank() ? batch.rank() + 1 + features.are_lists : kAny;
  for (size_t i = 0; i < features.sparse.size(); ++i) node.AddOutput(kInt64, {kAny, rank});
  for (const DType dtype : features.sparse) node.AddOutput(dtype, {kAny});
  for (size_t i = 0; i < features.sparse.size(); ++i) node.AddOutput(kInt64, {rank});
  for (size_t i = 0; i < features.dense.size(); ++i) {
    node.AddOutput(features.dense[i],
                   batch.has_rank() ? Joined(features.are_lists ? Joined(batch, {kAny}) : batch,
                                             features.dense_shapes[i])
                                    : batch);
  }
  for (size_t i = 0; features.are_lists && i < features.dense.size(); ++i)
    node.AddOutput(kInt64, batch);
  for (const DType dtype : features.ragged) node.AddOutput(dtype, {kAny});
  for (int level = 0; level < 1 + features.are_lists; ++level) {
    for (const DType dtype : features.ragged_splits) node.AddOutput(dtype, {kAny});
  }
  return {};
}

Status CheckDefaults(const Features& features, const Inference& node) {
  for (int i = 0; i < std::ssize(features.dense); ++i) {
    const int input = node.num_inputs() - static_cast<int>(features.dense.size()) + i;
    WEIR_RETURN_IF_ERROR(ExpectDType(node, input, {features.dense[i]}));
    const Shape& shape = features.dense_shapes[i];
    const int64_t count = node.shape(input).num_elements();
    if (count != kAny &&
        (IsPadded(shape) ? count != 1 : count != 0 && count != shape.num_elements())) {
      return InvalidArgument("the default of dense feature ", i, " is ", node.shape(input),
                             ", which does not suit its shape, ", shape);
    }
  }
  return {};
}

Status GiveFeatures(const Features& features, std::span<const std::string_view> keys,
                    const HostCall& call) {
  return GiveAll(features, keys, call, 0, [&](BatchFeature& feature, int i, int output) {
    const Shape& shape = features.dense_shapes[i];
    const Tensor& fallback =
        call.input(call.num_inputs() - static_cast<int>(features.dense.size()) + i);
    return IsPadded(shape) ? GiveOpenDense(feature, shape, fallback, call, output)
                           : GiveDense(feature, shape, fallback, call, output);
  });
}

Status GiveFeatureLists(const Features& lists, std::span<const std::string_view> keys,
                        std::span<const bool> may_lack, const HostCall& call, int first_output) {
  return GiveAll(lists, keys, call, first_output,
                 [&](const BatchFeature& feature, int i, int output) {
                   return GiveDenseList(feature, lists.dense_shapes[i], may_lack[i], call, output,
                                        static_cast<int>(lists.dense.size()));
                 });
}

}  // namespace weir::host
