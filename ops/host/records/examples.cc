// The ops that parse examples. They differ in where they take the features' keys from.

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/records/families.h"
#include "weir/ops/host/records/features.h"

namespace weir::host {
namespace {

struct ExampleParams {
  Features features;
  Features lists;
  std::vector<std::string> keys;  // If attributes have them.
};

Params ParseExampleAttrs(AttrReader& attrs) {
  ExampleParams params = {ParseFeatures(attrs, "", "Tdense")};
  if (attrs.op() == "ParseSingleExample") {
    params.keys = attrs.Get<std::vector<std::string>>("sparse_keys");
    const bool fits = params.keys.size() == params.features.sparse.size();
    for (std::string& key : attrs.Get<std::vector<std::string>>("dense_keys"))
      params.keys.push_back(std::move(key));
    if (!fits || params.keys.size() != params.features.size())
      attrs.Fail("dense_keys", "and 'sparse_keys' must have a key for each feature");
  }
  return Params::Of(std::move(params));
}

Params ParseSequenceAttrs(AttrReader& attrs) {
  return Params::Of(
      ExampleParams{ParseFeatures(attrs, "context_", "Tcontext_dense"),
                    ParseFeatures(attrs, "feature_list_", "feature_list_dense_types")});
}

// The inputs from `first` up to `end`, end to end.
std::vector<std::string_view> KeysIn(const HostCall& call, int first, int end) {
  std::vector<std::string_view> keys;
  for (int i = first; i < end; ++i)
    keys.insert(keys.end(), call.strings(i).begin(), call.strings(i).end());
  return keys;
}

Status ExpectKeyLists(const Features& features, const Inference& node, int first) {
  for (const std::vector<DType>* kind : {&features.sparse, &features.dense, &features.ragged}) {
    WEIR_RETURN_IF_ERROR(Expect(node, first++, "the keys", {std::ssize(*kind)}).status());
  }
  return {};
}

// `others` inputs come before the defaults.
Status InferContext(Inference& node, size_t others) {
  const Features& features = node.params<ExampleParams>().features;
  if (std::cmp_not_equal(node.num_inputs(), others + features.dense.size()))
    return InvalidArgument("it must have a default for each dense feature");
  WEIR_RETURN_IF_ERROR(CheckDefaults(features, node));
  return InferFeatures(features, node);
}

Status InferOldExamples(Inference& node) {
  const int others = 2 + static_cast<int>(node.params<ExampleParams>().features.size());
  WEIR_RETURN_IF_ERROR(InferContext(node, others));
  for (int i = 0; i < others; ++i) {
    WEIR_RETURN_IF_ERROR(ExpectDType(node, i, {kString}));
    if (i >= 2) WEIR_RETURN_IF_ERROR(ExpectScalars(node, {i}));
  }
  return Expect(node, 0, "the records", {kAny}).status();
}

Status ReadOldExamples(const HostCall& call) {
  const Features& features = call.params<ExampleParams>().features;
  return GiveFeatures(features, KeysIn(call, 2, 2 + static_cast<int>(features.size())), call);
}

Status InferExamples(Inference& node) {
  WEIR_RETURN_IF_ERROR(ExpectKeyLists(node.params<ExampleParams>().features, node, 2));
  return InferContext(node, 5);
}

Status ReadExamples(const HostCall& call) {
  return GiveFeatures(call.params<ExampleParams>().features, KeysIn(call, 2, 5), call);
}

Status InferOneExample(Inference& node) {
  WEIR_RETURN_IF_ERROR(Expect(node, 0, "the record", {}).status());
  return InferContext(node, 1);
}

Status ReadOneExample(const HostCall& call) {
  const auto& params = call.params<ExampleParams>();
  return GiveFeatures(params.features,
                      std::vector<std::string_view>(params.keys.begin(), params.keys.end()), call);
}

Status InferSequences(Inference& node) {
  const auto& params = node.params<ExampleParams>();
  WEIR_RETURN_IF_ERROR(ExpectKeyLists(params.features, node, 2));
  WEIR_RETURN_IF_ERROR(ExpectKeyLists(params.lists, node, 5));
  WEIR_RETURN_IF_ERROR(
      Expect(node, 8, "the flags of the dense lists", {std::ssize(params.lists.dense)}).status());
  WEIR_RETURN_IF_ERROR(InferContext(node, 9));
  return InferFeatures(params.lists, node);
}

Status ReadSequences(const HostCall& call) {
  WEIR_RETURN_IF_ERROR(ReadExamples(call));
  const auto& params = call.params<ExampleParams>();
  return GiveFeatureLists(params.lists, KeysIn(call, 5, 8), call.in<bool>(8), call,
                          params.features.num_outputs());
}

constexpr OpDef kExampleOps[] = {
    Measured<InferOldExamples, ReadOldExamples>(
        "ParseExample",
        Schema::Unchecked(
            "serialized: string, names: string, sparse_keys: string*Nsparse?, dense_keys: "
            "string*Ndense?, dense_defaults: Tdense... -> sparse_indices: int64*Nsparse, "
            "sparse_values: sparse_types..., sparse_shapes: int64*Nsparse, dense_values: "
            "Tdense...; dense_shapes: [shape]"),
        ParseExampleAttrs),
    Measured<InferExamples, ReadExamples>(
        "ParseExampleV2",
        "serialized: string, names: string, sparse_keys: string, dense_keys: string, ragged_keys: "
        "string, dense_defaults: Tdense... -> sparse_indices: int64*num_sparse, sparse_values: "
        "sparse_types..., sparse_shapes: int64*num_sparse, dense_values: Tdense..., ragged_values: "
        "ragged_value_types..., ragged_row_splits: ragged_split_types...; dense_shapes: [shape]",
        ParseExampleAttrs),
    Measured<InferSequences, ReadSequences>(
        "ParseSequenceExampleV2",
        "serialized: string, debug_name: string, context_sparse_keys: string, context_dense_keys: "
        "string, context_ragged_keys: string, feature_list_sparse_keys: string, "
        "feature_list_dense_keys: string, feature_list_ragged_keys: string, "
        "feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: Tcontext_dense... "
        "-> context_sparse_indices: int64*Ncontext_sparse, context_sparse_values: "
        "context_sparse_types..., context_sparse_shapes: int64*Ncontext_sparse, "
        "context_dense_values: Tcontext_dense..., context_ragged_values: "
        "context_ragged_value_types..., context_ragged_row_splits: context_ragged_split_types..., "
        "feature_list_sparse_indices: int64*Nfeature_list_sparse, feature_list_sparse_values: "
        "feature_list_sparse_types..., feature_list_sparse_shapes: int64*Nfeature_list_sparse, "
        "feature_list_dense_values: feature_list_dense_types..., feature_list_dense_lengths: "
        "int64*Nfeature_list_dense, feature_list_ragged_values: "
        "feature_list_ragged_value_types..., feature_list_ragged_outer_splits: "
        "feature_list_ragged_split_types..., feature_list_ragged_inner_splits: "
        "feature_list_ragged_split_types...; Ncontext_sparse: int = 0, Tcontext_dense: [type] = "
        "[], context_sparse_types: [type] = [], context_ragged_value_types: [type] = [], "
        "context_ragged_split_types: [type] = [], context_dense_shapes: [shape] = [], "
        "Nfeature_list_sparse: int = 0, Nfeature_list_dense: int = 0, feature_list_dense_types: "
        "[type] = [], feature_list_sparse_types: [type] = [], feature_list_ragged_value_types: "
        "[type] = [], feature_list_ragged_split_types: [type] = [], feature_list_dense_shapes: "
        "[shape] = []",
        ParseSequenceAttrs),
    Measured<InferOneExample, ReadOneExample>(
        "ParseSingleExample",
        "serialized: string, dense_defaults: Tdense... -> sparse_indices: int64*num_sparse, "
        "sparse_values: sparse_types..., sparse_shapes: int64*num_sparse, dense_values: Tdense...; "
        "sparse_keys: [string], dense_keys: [string], dense_shapes: [shape]",
        ParseExampleAttrs),
};

}  // namespace

std::span<const OpDef> ExampleOps() { return kExampleOps; }

}  // namespace weir::host
