// The ops on lookup tables. Each takes a handle, which the op that names the table gives.

#include <algorithm>

#include "weir/core/variant.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/tables/families.h"
#include "weir/ops/host/tables/file_access.h"
#include "weir/ops/host/tables/table.h"
#include "weir/ops/host/tables/vocabulary.h"

namespace weir::host {
namespace {

constexpr DTypeSet kKeyDTypes = {kString, kInt32, kInt64};

struct TableParams {
  Table::Type type;
  ConstantPtr first_keys;
  ConstantPtr first_values;
};

Params ParseTable(AttrReader& attrs) {
  const bool is_mutable = attrs.op().starts_with("Mutable");
  TableParams table = {
      {ParseDType(attrs, "key_dtype", kKeyDTypes), ParseDType(attrs, "value_dtype", kOrdered),
       is_mutable ? attrs.Optional("value_shape", Shape()) : Shape(), is_mutable},
      attrs.Optional<ConstantPtr>(kTableKeysHint, nullptr)};
  if (table.first_keys != nullptr) table.first_values = attrs.Get<ConstantPtr>(kTableValuesHint);
  if (table.type.value_shape.num_elements() < 0) attrs.Fail("value_shape", "must be known");
  return Params::Of(std::move(table));
}

Status InferHandle(Inference& node) {
  node.AddOutput(kVariant, {});
  return {};
}

// Each run does this for each table, so it goes without the checks of a Measured op.
Status OpenTable(const Params& params, std::span<Tensor> inputs, std::span<Tensor> outputs) {
  const auto& [type, keys, values] = params.as<TableParams>();
  WEIR_ASSIGN_OR_RETURN(Table * table, ResourceIn<Table>(inputs[0]));
  outputs[0] = std::move(inputs[0]);
  return table->Open(type, keys, values);
}

constexpr OpDef NamesTable(std::string_view name, const Schema& schema) {
  return Stateful({.name = name,
                   .schema = schema,
                   .parse = ParseTable,
                   .infer = InferHandle,
                   .traits = {.dynamic = true},
                   .apply = OpenTable},
                  ResourceId::Of<Table>());
}

template <Status (*kUse)(Table& table, const HostCall& call)>
Status WithTable(const HostCall& call) {
  WEIR_ASSIGN_OR_RETURN(Table * table, ResourceIn<Table>(call.input(0)));
  return kUse(*table, call);
}

Status InferNothing(Inference& /*node*/) { return {}; }

template <auto kUse, ShapeRule kRule = InferNothing>
constexpr OpDef UsesTable(std::string_view name, const Schema& schema, Parser parse = nullptr) {
  return Stateful(Measured<kRule, WithTable<kUse>>(name, schema, parse));
}

// A handle does not tell the shape of its table's values, but a default that is a scalar does.
Status InferFound(Inference& node) {
  node.AddOutput(node.dtype(2), node.shape(2).rank() == 0 ? node.shape(1) : Shape::UnknownRank());
  return {};
}

Status FindInTable(Table& table, const HostCall& call) {
  if (!call.output(0).ok())
    WEIR_RETURN_IF_ERROR(call.Make(0, Joined(call.shape(1), table.type().value_shape)));
  return table.Find(call.input(1), call.input(2), call.output(0));
}

Status InferTableSize(Inference& node) {
  node.AddOutput(kInt64, {});
  return {};
}

Status MeasureTable(Table& table, const HostCall& call) {
  return call.GiveIntegers(0, Ints{table.size()});
}

Params ParseExported(AttrReader& attrs) {
  return Params::Of(
      std::pair(ParseDType(attrs, "Tkeys", kKeyDTypes), ParseDType(attrs, "Tvalues", kOrdered)));
}

Status InferExported(Inference& node) {
  const auto [key, value] = node.params<std::pair<DType, DType>>();
  node.AddOutput(key, {kAny});
  node.AddOutput(value, Shape::UnknownRank());
  return {};
}

Status ExportTable(Table& table, const HostCall& call) {
  const Table::Type& type = table.type();
  if (call.output_dtype(0) != type.key || call.output_dtype(1) != type.value)
    return InvalidArgument("the table is from ", type.key, " to ", type.value);
  return table.Export(call.output(0), call.output(1));
}

Status ImportIntoTable(Table& table, const HostCall& call) {
  const Tensor keys = call.input(1).CopyToHost(), values = call.input(2).CopyToHost();
  for (const Tensor* copy : {&keys, &values}) WEIR_RETURN_IF_ERROR(copy->status());
  return table.Import(keys, values);
}

Status InsertIntoTable(Table& table, const HostCall& call) {
  return table.Insert(call.input(1), call.input(2));
}
Status RemoveFromTable(Table& table, const HostCall& call) { return table.Remove(call.input(1)); }

struct VocabularyParams {
  VocabularyFormat format;
  FileAccess access;
};

Params ParseVocabulary(AttrReader& attrs) {
  const auto delimiter = attrs.Get<std::string>("delimiter");
  if (delimiter.size() != 1) attrs.Fail("delimiter", "must be one byte");
  return Params::Of(VocabularyParams{
      {ParseAtLeast(attrs, "key_index", -2), ParseAtLeast(attrs, "value_index", -2),
       ParseAtLeast(attrs, "vocab_size", -1), delimiter[0],
       ParseAtLeast(attrs, "offset", INT32_MIN)},
      FileAccess(attrs.all())});
}

Status InferVocabulary(Inference& node) { return ExpectScalars(node, {1}); }

Status ImportVocabulary(Table& table, const HostCall& call) {
  const auto& [format, access] = call.params<VocabularyParams>();
  const std::string& path = call.strings(1)[0];
  WEIR_ASSIGN_OR_RETURN(const std::string text, access.Read(path));
  const auto import = [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(const Tensor keys,
                          ReadVocabulary(text, format, format.key, table.type().key));
    WEIR_ASSIGN_OR_RETURN(const Tensor values,
                          ReadVocabulary(text, format, format.value, table.type().value));
    return table.Import(keys, values);
  };
  return import().WithContext(absl::StrCat("the file '", path, "'"));
}

Status InferMaskedIds(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape shape, Expect(node, 3, "the ids", node.shape(0)));
  node.AddOutput(kInt64, shape);
  return ExpectScalars(node, {1, 2});
}

Status ReplaceMasked(const HostCall& call) {
  const std::string& mask = call.strings(1)[0];
  const int64_t masked = call.in<int64_t>(2)[0];
  std::ranges::transform(
      call.strings(0), call.in<int64_t>(3), call.out<int64_t>(0).begin(),
      [&](const std::string& word, int64_t id) { return word == mask ? masked : id; });
  return {};
}

constexpr OpDef kMaskIds = Measured<InferMaskedIds, ReplaceMasked>(
    "_MaskIds", "words: string, mask: string, id: int64, ids: int64 -> masked: int64");

constexpr OpDef kLookupOps[] = {
    kMaskIds,
    NamesTable("HashTableV2",
               "-> table_handle: resource; container: string = '', shared_name: string = '', "
               "use_node_name_sharing: bool = false, key_dtype: type, value_dtype: type"),
    NamesTable("MutableHashTableV2",
               "-> table_handle: resource; container: string = '', shared_name: string = '', "
               "use_node_name_sharing: bool = false, key_dtype: type, value_dtype: type"),
    NamesTable("MutableHashTableOfTensorsV2",
               "-> table_handle: resource; container: string = '', shared_name: string = '', "
               "use_node_name_sharing: bool = false, key_dtype: type, value_dtype: type, "
               "value_shape: shape"),
    UsesTable<ImportVocabulary, InferVocabulary>(
        "InitializeTableFromTextFileV2",
        "table_handle: resource, filename: string ->; key_index: int, value_index: int, "
        "vocab_size: int = -1, delimiter: string = '\t', offset: int = 0",
        ParseVocabulary),
    UsesTable<ImportIntoTable>(
        "InitializeTableV2",
        {"table_handle: resource, keys: Tkey, values: Tval ->", kKeyDTypes, kOrdered}),
    UsesTable<ExportTable, InferExported>("LookupTableExportV2",
                                          "table_handle: resource -> keys: Tkeys, values: Tvalues",
                                          ParseExported),
    UsesTable<FindInTable, InferFound>(
        "LookupTableFindV2",
        {"table_handle: resource, keys: Tin, default_value: Tout -> values: Tout", kKeyDTypes,
         kOrdered}),
    UsesTable<ImportIntoTable>(
        "LookupTableImportV2",
        {"table_handle: resource, keys: Tin, values: Tout ->", kKeyDTypes, kOrdered}),
    UsesTable<InsertIntoTable>(
        "LookupTableInsertV2",
        {"table_handle: resource, keys: Tin, values: Tout ->", kKeyDTypes, kOrdered}),
    UsesTable<RemoveFromTable>("LookupTableRemoveV2",
                               {"table_handle: resource, keys: Tin ->", kKeyDTypes}),
    UsesTable<MeasureTable, InferTableSize>("LookupTableSizeV2",
                                            "table_handle: resource -> size: int64"),
};

}  // namespace

std::span<const OpDef> LookupOps() { return kLookupOps; }

Output MaskIds(const Output& words, const Output& mask, const Output& id, const Output& ids) {
  return AddNode(kMaskIds, {words, mask, id, ids});
}

}  // namespace weir::host
