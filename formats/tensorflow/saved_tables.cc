#include "weir/formats/tensorflow/saved_tables.h"

#include <map>

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/session/store/store_state.h"

namespace weir {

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

Status KeepTables(const Session& session, NodeList& nodes) {
  WEIR_ASSIGN_OR_RETURN(const auto contents, StoreState::Of(session.store()).SnapshotTables());
  for (NodeRecord& node : nodes.all()) {
    const auto found =
        NamesTable(node.op) ? contents.find(ResourceNameOf(node.name, node.attrs)) : contents.end();
    if (found == contents.end()) continue;
    node.attrs[std::string(kTableKeysHint)] = Constant::Of(found->second.keys);
    node.attrs[std::string(kTableValuesHint)] = Constant::Of(found->second.values);
  }
  return {};
}

}  // namespace weir
