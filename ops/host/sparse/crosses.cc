// Feature crosses: for each row, every way to take one value from each of several features.

#include <algorithm>
#include <limits>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/sparse/coordinates.h"
#include "weir/ops/host/sparse/families.h"
#include "weir/ops/host/text/hashes.h"

namespace weir::host {
namespace {

struct Cross {
  // The inputs that hold a feature. A dense one has only values.
  struct Feature {
    int values;
    int indices = -1;
    int shape = -1;
    int splits = -1;
  };

  std::vector<Feature> features;
  int num_inputs = 0;
  bool hashed = false;
  uint64_t buckets = 0;
  uint64_t key = 0;
  DType splits = kUnknownDType;  // Of the result, if it is ragged.
};

Params ParseCross(AttrReader& attrs) {
  const bool is_ragged = attrs.op() == "RaggedCross";
  const auto count = [&](std::string_view name) {
    return static_cast<int>(attrs.Optional<std::vector<DType>>(name, {}).size());
  };
  const int ragged = is_ragged ? count("ragged_values_types") : 0,
            sparse = count(is_ragged ? "sparse_values_types" : "sparse_types"),
            dense = count("dense_types");
  const std::string plain =
      std::string(ragged, 'R') + std::string(sparse, 'S') + std::string(dense, 'D');
  const std::string order = is_ragged ? attrs.Get<std::string>("input_order") : plain;
  const auto buckets = attrs.Optional<int64_t>("num_buckets", 0);
  Cross cross = {
      .num_inputs = 2 * ragged + 3 * sparse + dense + (attrs.op() == "SparseCrossV2"),
      .hashed = attrs.Optional("hashed_output", false),
      .buckets = static_cast<uint64_t>(buckets > 0 ? buckets : std::numeric_limits<int64_t>::max()),
      .key = static_cast<uint64_t>(attrs.Optional<int64_t>("hash_key", 0))};
  if (is_ragged) cross.splits = ParseDType(attrs, "out_row_splits_type", kIndices);
  for (int next_ragged = 0, next_sparse = 2 * ragged, next_dense = next_sparse + 3 * sparse;
       const char kind : order) {
    const int i = (kind == 'R' ? next_ragged : kind == 'S' ? next_sparse : next_dense)++;
    cross.features.push_back(kind == 'R'   ? Cross::Feature{.values = i, .splits = i + ragged}
                             : kind == 'S' ? Cross::Feature{i + sparse, i, i + 2 * sparse}
                                           : Cross::Feature{i});
  }
  if (order.empty() || !std::ranges::is_permutation(order, plain))
    attrs.Fail(is_ragged ? "input_order" : "dense_types",
               "must name each feature, and there must be one");
  return Params::Of(std::move(cross));
}

Status CheckCrossed(const Inference& node, const Cross::Feature& feature) {
  WEIR_RETURN_IF_ERROR(ExpectDType(node, feature.values, {kString, kInt64}));
  if (feature.splits >= 0) {
    WEIR_RETURN_IF_ERROR(ExpectDType(node, feature.splits, kIndices));
    return Expect(node, feature.values, "a ragged feature's values", {kAny}).status();
  }
  if (feature.indices < 0)
    return Expect(node, feature.values, "a dense feature", {kAny, kAny}).status();
  for (const int i : {feature.indices, feature.shape})
    WEIR_RETURN_IF_ERROR(ExpectDType(node, i, {kInt64}));
  WEIR_RETURN_IF_ERROR(Expect(node, feature.shape, "a sparse feature's sizes", {2}).status());
  return ExpectSparse(node, feature.indices, feature.values, feature.shape).status();
}

template <bool kTakesSeparator>
Status InferCross(Inference& node) {
  const auto& cross = node.params<Cross>();
  if (node.num_inputs() != cross.num_inputs)
    return InvalidArgument("its attributes call for ", Counted(cross.num_inputs, "input"));
  for (const Cross::Feature& feature : cross.features)
    WEIR_RETURN_IF_ERROR(CheckCrossed(node, feature));
  if (kTakesSeparator) {
    WEIR_RETURN_IF_ERROR(ExpectDType(node, cross.num_inputs - 1, {kString}));
    WEIR_RETURN_IF_ERROR(ExpectScalars(node, {cross.num_inputs - 1}));
  }
  if (cross.splits == kUnknownDType) node.AddOutput(kInt64, {kAny, 2});
  node.AddOutput(cross.hashed ? kInt64 : kString, {kAny});
  node.AddOutput(cross.splits == kUnknownDType ? kInt64 : cross.splits,
                 {cross.splits == kUnknownDType ? 2 : kAny});
  return {};
}

Result<Ints> RowSplitsOf(const HostCall& call, const Cross::Feature& feature) {
  const Shape& values = call.shape(feature.values);
  if (feature.splits >= 0) {
    WEIR_RETURN_IF_ERROR(CheckSplits(call.integers(feature.splits), values[0]));
    return ToIntegers(call.input(feature.splits));
  }
  const int64_t rows = feature.indices < 0 ? values[0] : call.in<int64_t>(feature.shape)[0];
  if (feature.indices >= 0) return SplitsOfRowIds(call.integers(feature.indices), rows, 2);
  WEIR_RETURN_IF_ERROR(CheckTensor(kInt64, {rows}));
  Ints splits(rows + 1);
  for (int64_t row = 0; row <= rows; ++row) splits[row] = row * values[1];
  return splits;
}

// Calls visit(its position, that of each feature's value) for each cross, with the last feature
// changing fastest.
Status ForEachCross(const std::vector<Ints>& features, const Ints& splits, const auto& visit) {
  Ints chosen(features.size());
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
    for (size_t i = 0; i < features.size(); ++i) chosen[i] = features[i][row];
    for (int64_t at = splits[row]; at < splits[row + 1]; ++at) {
      WEIR_RETURN_IF_ERROR(visit(at, chosen));
      for (size_t i = features.size(); i-- > 0;) {
        if (++chosen[i] < features[i][row + 1]) break;
        chosen[i] = features[i][row];
      }
    }
  }
  return {};
}

Status GiveCrossedValues(const HostCall& call, const std::vector<Ints>& features,
                         const Ints& splits, std::string_view separator, int output) {
  const auto& cross = call.params<Cross>();
  WEIR_RETURN_IF_ERROR(call.Make(output, {splits.back()}));
  TextAllowance allowance;
  return ForEachCross(features, splits, [&](int64_t at, const Ints& chosen) {
    uint64_t hash = cross.key;
    for (size_t i = 0; i < chosen.size(); ++i) {
      const int input = cross.features[i].values;
      const bool is_text = call.input(input).dtype() == kString;
      if (cross.hashed) {
        hash = JoinFingerprints(hash, is_text ? Fingerprint(call.strings(input)[chosen[i]])
                                              : call.in<int64_t>(input)[chosen[i]]);
      } else {
        absl::StrAppend(&call.out<std::string>(output)[at], i == 0 ? "" : separator,
                        is_text ? call.strings(input)[chosen[i]]
                                : absl::StrCat(call.in<int64_t>(input)[chosen[i]]));
      }
    }
    if (cross.hashed) call.out<int64_t>(output)[at] = static_cast<int64_t>(hash % cross.buckets);
    return cross.hashed ? Status() : allowance.Add(call.out<std::string>(output)[at].size());
  });
}

template <bool kTakesSeparator>
Status CrossFeatures(const HostCall& call) {
  const auto& cross = call.params<Cross>();
  std::vector<Ints> features;
  for (const Cross::Feature& feature : cross.features) {
    WEIR_ASSIGN_OR_RETURN(features.emplace_back(), RowSplitsOf(call, feature));
    if (features.back().size() != features[0].size())
      return InvalidArgument("feature ", features.size() - 1, " has ",
                             Counted(features.back().size() - 1, "row"), ", but feature 0 has ",
                             features[0].size() - 1);
  }
  Ints splits(features[0].size());
  const int64_t rows = std::ssize(splits) - 1;
  for (int64_t row = 0; row < rows; ++row) {
    int64_t count = 1;
    for (const Ints& feature : features) {
      WEIR_ASSIGN_OR_RETURN(count, MultiplySizes(count, feature[row + 1] - feature[row]));
    }
    WEIR_ASSIGN_OR_RETURN(splits[row + 1], AddSizes(splits[row], count));
  }
  const bool is_ragged = cross.splits != kUnknownDType;
  WEIR_RETURN_IF_ERROR(GiveCrossedValues(
      call, features, splits, kTakesSeparator ? call.strings(call.num_inputs() - 1)[0] : "_X_",
      is_ragged ? 0 : 1));
  if (is_ragged) return call.GiveIntegers(1, splits);
  WEIR_RETURN_IF_ERROR(GiveIndices(call, 0, splits));
  return call.GiveIntegers(2, Ints{rows, LongestRow(splits)});
}

constexpr OpDef kCrossOps[] = {
    Measured<InferCross<false>, CrossFeatures<false>>(
        "RaggedCross",
        Schema::Unchecked(
            "ragged_values: ragged_values_types..., ragged_row_splits: ragged_splits_types..., "
            "sparse_indices: int64*Nsparse?, sparse_values: sparse_values_types..., sparse_shape: "
            "int64*Nsparse?, dense_inputs: dense_types... -> output_values: out_values_type, "
            "output_row_splits: out_row_splits_type; input_order: string, hashed_output: bool, "
            "num_buckets: int, hash_key: int"),
        ParseCross),
    Measured<InferCross<false>, CrossFeatures<false>>(
        "SparseCross",
        Schema::Unchecked(
            "indices: int64*N?, values: sparse_types..., shapes: int64*N?, dense_inputs: "
            "dense_types... -> output_indices: int64, output_values: out_type, output_shape: "
            "int64; hashed_output: bool, num_buckets: int, hash_key: int, internal_type: type"),
        ParseCross),
    Measured<InferCross<true>, CrossFeatures<true>>(
        "SparseCrossV2",
        Schema::Unchecked("indices: int64*N?, values: sparse_types..., shapes: int64*N?, "
                          "dense_inputs: dense_types..., sep: string -> output_indices: int64, "
                          "output_values: string, output_shape: int64"),
        ParseCross),
};

}  // namespace

std::span<const OpDef> CrossOps() { return kCrossOps; }

}  // namespace weir::host
