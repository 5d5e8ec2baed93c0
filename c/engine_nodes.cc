#include "weir/c/engine_nodes.h"

#include <algorithm>

#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/formats/io/load_budget.h"
#include "weir/formats/tensorflow/functions.h"
#include "weir/formats/tensorflow/node_list.h"

namespace weir::c_api {

Status AddEngineNodes(const SharedGraph& graph, const Operations& operations,
                      const SharedGraph::Edit& edit, std::string_view origin) {
  std::vector<NodeRecord> records;
  // The engine's own index will not do, as a node from a function may share its name with an
  // operation that was added at another time.
  absl::flat_hash_map<std::string, const Node*> nodes;
  // A record with no op keeps the name of an earlier node from being given to an inlined one.
  const auto refer_to = [&](const TF_Operation* other) {
    if (other->node != nullptr && nodes.emplace(other->record.name, other->node).second) {
      records.push_back({other->record.name});
    }
  };
  for (const std::unique_ptr<TF_Operation>& operation : operations) {
    records.push_back(operation->record);
    for (const TF_Output& input : operation->inputs) refer_to(input.oper);
    std::ranges::for_each(operation->controls, refer_to);
  }
  const auto expand = [&]() -> Result<std::vector<NodeRecord>> {
    WEIR_ASSIGN_OR_RETURN(std::vector<NodeRecord> inlined,
                          InlineCalls(std::move(records), graph.library, BuiltInOps(), origin));
    std::erase_if(inlined, [](const NodeRecord& record) { return record.op.empty(); });
    SeparateContainers(inlined);
    if (edit) return edit(std::move(inlined));
    return inlined;
  };
  WEIR_ASSIGN_OR_RETURN(records, LoadWithin({}, expand));

  GraphState& state = *GraphAccess::State(graph.engine());
  for (NodeRecord& record : records)
    nodes[record.name] = &AddUnconnected(state, record, BuiltInOps(), origin);
  WEIR_RETURN_IF_ERROR(ConnectLast(state, records, [&](std::string_view name) {
    const auto found = nodes.find(name);
    return found == nodes.end() ? nullptr : found->second;
  }));
  for (const std::unique_ptr<TF_Operation>& operation : operations) {
    operation->node = nodes.at(operation->record.name);
  }
  return {};
}

}  // namespace weir::c_api
