#include "weir/c/engine_nodes.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "weir/built_in.h"
#include "weir/core/errors.h"
#include "weir/formats/functions.h"
#include "weir/formats/load_budget.h"
#include "weir/formats/node_list.h"
#include "weir/graph/order.h"

namespace weir::c_api {
namespace {

// The engine's own index will not do, as a node from a function may share its name with an
// operation that was added at another time.
using NodesByName = absl::flat_hash_map<std::string, const Node*>;

Status Connect(Node& node, const std::vector<std::string>& inputs, const NodesByName& nodes) {
  for (const std::string_view input : inputs) {
    const auto [name, index] = SplitOutputName(absl::StripPrefix(input, "^"));
    const auto found = nodes.find(name);
    if (found == nodes.end()) return InvalidArgument("its input '", input, "' is not in the graph");
    if (input.starts_with('^')) {
      node.controls.push_back(found->second);
    } else {
      node.inputs.push_back({found->second, index});
    }
  }
  return node.op != nullptr ? ParseAttrs(node) : Status();
}

// As for a loaded graph, a failure is left for a run that needs the node to find again.
void InferAll(GraphState& graph, std::span<const Node* const> added) {
  const auto needs = [&](const Node& node, std::vector<const Node*>& needed) {
    for (const Value& input : node.inputs) {
      if (input.node->id >= added[0]->id) needed.push_back(input.node);
    }
  };
  for (const Node* node : PostOrder(added, needs).nodes) {
    const bool ready = node->op != nullptr && node->fault.ok() &&
                       std::ranges::all_of(node->inputs, &Node::inferred, &Value::node);
    if (ready) std::ignore = InferOutputs(graph.node(node->id));
  }
}

}  // namespace

Status AddEngineNodes(const SharedGraph& graph, const Operations& operations,
                      const SharedGraph::Edit& edit, std::string_view origin) {
  std::vector<NodeRecord> records;
  NodesByName nodes;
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
  std::vector<const Node*> added;
  added.reserve(records.size());
  for (NodeRecord& record : records) {
    added.push_back(&state.Add({.name = record.name,
                                .op_name = record.op,
                                .device = std::move(record.device),
                                .origin = std::string(origin),
                                .attrs = std::move(record.attrs),
                                .op = BuiltInOps().Find(record.op)}));
    nodes[record.name] = added.back();
  }
  for (size_t i = 0; i < added.size(); ++i) {
    Node& node = state.node(added[i]->id);
    node.fault = Connect(node, records[i].inputs, nodes);
  }
  InferAll(state, added);
  for (const std::unique_ptr<TF_Operation>& operation : operations) {
    operation->node = nodes.at(operation->record.name);
  }
  return {};
}

}  // namespace weir::c_api
