#include "weir/formats/tensorflow/saved_tables.h"

#include <map>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"

namespace weir {
namespace {

// Its container and its name in the store.
std::pair<std::string, std::string> TableName(const std::string& node, const Attrs& attrs) {
  AttrReader reader(attrs);
  const auto shared = reader.Optional<std::string>("shared_name", "");
  return {reader.Optional<std::string>("container", ""), shared.empty() ? node : shared};
}

}  // namespace

bool NamesTable(std::string_view op) {
  return op == "HashTableV2" || op.starts_with("MutableHashTable");
}

bool WritesTable(std::string_view op) {
  return op.starts_with("InitializeTable") || op.starts_with("LookupTableImport") ||
         op.starts_with("LookupTableInsert") || op.starts_with("LookupTableRemove");
}

void BindAssets(const proto::MetaGraph& meta, std::span<NodeRecord> nodes) {
  std::vector<proto::Asset> assets(meta.asset_file_def().begin(), meta.asset_file_def().end());
  if (const auto listed = meta.collection_def().find("saved_model_assets");
      assets.empty() && listed != meta.collection_def().end()) {
    for (const auto& item : listed->second.any_list().value()) {
      if (!assets.emplace_back().ParseFromString(item.value())) assets.pop_back();
    }
  }
  std::map<std::string_view, std::string> paths;
  for (const proto::Asset& asset : assets)
    paths[SplitOutputName(asset.tensor_info().name()).first] = "assets/" + asset.filename();
  for (NodeRecord& node : nodes) {
    if (const auto path = paths.find(node.name); path != paths.end())
      node = {.name = node.name,
              .op = "Const",
              .attrs = ConstAttrs(Constant::Of(Tensor::Scalar(path->second)))};
  }
}

std::vector<std::string> TableWritersOf(NodeList& nodes, const std::string& root) {
  std::vector<std::string> names = nodes.NeededBy({root}, NodeList::kInputsOnly);
  std::erase_if(names, [&](const std::string& name) { return !WritesTable(nodes.Find(name)->op); });
  return names;
}

Status KeepTables(const Graph& graph, const Session& session, const OpTable& ops, NodeList& nodes) {
  std::map<std::pair<std::string, std::string>, std::vector<Tensor>> contents;
  for (const Node* table : GraphAccess::State(graph)->nodes()) {
    if (!NamesTable(table->op_name) || !table->inferred) continue;
    const Output keys = AddNode(
        *ops.Find("LookupTableExportV2"), {Value{table}.output()},
        {{"Tkeys", table->attrs.at("key_dtype")}, {"Tvalues", table->attrs.at("value_dtype")}});
    Result<std::vector<Tensor>> both = session.Run({}, AllOutputs(keys, 2));
    if (both.status().code() == StatusCode::kFailedPrecondition)
      continue;  // Nothing has filled it.
    WEIR_ASSIGN_OR_RETURN(contents[TableName(table->name, table->attrs)], std::move(both));
  }
  for (NodeRecord& node : nodes.all()) {
    const auto found =
        NamesTable(node.op) ? contents.find(TableName(node.name, node.attrs)) : contents.end();
    if (found == contents.end()) continue;
    node.attrs[std::string(kTableKeysHint)] = Constant::Of(found->second[0]);
    node.attrs[std::string(kTableValuesHint)] = Constant::Of(found->second[1]);
  }
  return {};
}

}  // namespace weir
