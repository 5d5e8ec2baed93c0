#include "weir/graph/import.h"

#include <algorithm>

#include "weir/core/budget.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/graph/node.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"

namespace weir {
namespace {

Status Connect(Node& node, const std::vector<std::string>& inputs) {
  Status fault;
  for (const std::string_view input : inputs) {
    const bool control = input.starts_with('^');
    const std::string_view whole = input.substr(control ? 1 : 0);
    // A node from an ONNX model may have a colon in its name.
    const auto [name, index] =
        node.graph->Find(whole) ? std::pair(whole, 0) : SplitOutputName(whole);
    const Node* producer = node.graph->Find(name);
    if (producer == nullptr) {
      if (fault.ok()) fault = InvalidArgument("its input '", input, "' is not in the graph");
    } else if (control) {
      node.controls.push_back(producer);
    } else {
      node.inputs.push_back({producer, index});
    }
  }
  if (!fault.ok()) node.dangling_inputs = inputs;
  return fault;
}

// Of the nodes that have been copied into functions, only those that the others need.
std::vector<const Node*> NodesToSave(const GraphState& graph) {
  std::vector<const Node*> nodes = graph.nodes();
  if (std::erase_if(nodes, [](const Node* node) { return node->body != 0; }) == 0) return nodes;
  nodes = PostOrder(nodes, [&](const Node& node, std::vector<const Node*>& needed) {
            InputsAndControls(node, needed);
            if (!IsVariable(node) || !node.inferred) return;
            const Node* initial = graph.Find(SplitOutputName(InfoOf(node).initial_value).first);
            if (initial != nullptr) needed.push_back(initial);
          }).nodes;
  std::ranges::sort(nodes, {}, &Node::id);
  return nodes;
}

}  // namespace

Result<Graph> Import(GraphRecord record, const OpTable& ops, std::string_view origin) {
  WEIR_RETURN_IF_ERROR(CheckNodes(std::ssize(record.nodes)));
  Graph graph;
  GraphState& state = *GraphAccess::State(graph);
  state.file_extras = std::move(record.extras);
  for (NodeRecord& node : record.nodes) {
    if (node.name.empty()) return InvalidArgument("node ", state.size(), " has no name");
    if (state.Find(node.name)) return InvalidArgument("two nodes are named '", node.name, "'");
    state.Add({.name = std::move(node.name),
               .op_name = node.op,
               .device = std::move(node.device),
               .origin = std::string(origin),
               .attrs = std::move(node.attrs),
               .op = ops.Find(node.op)});
  }

  for (int id = 0; id < std::ssize(record.nodes); ++id) {
    Node& node = state.node(id);
    node.fault = Connect(node, record.nodes[id].inputs);
    if (node.fault.ok() && node.op != nullptr) node.fault = ParseAttrs(node);
  }

  for (const Node* ordered : PostOrder(state.nodes()).nodes) {
    WEIR_RETURN_IF_ERROR(CancelScope::Check());
    Node& node = state.node(ordered->id);
    const auto inferred = [](const Value& input) { return input.node->inferred; };
    if (node.op != nullptr && node.fault.ok() && std::ranges::all_of(node.inputs, inferred)) {
      // A feed may cut a failure off, so it is left for the compiler to find again.
      std::ignore = InferOutputs(node);
    }
  }
  return graph;
}

GraphRecord Export(const Graph& graph) {
  const GraphState& state = *GraphAccess::State(graph);
  GraphRecord record{.extras = state.file_extras};
  for (const Node* node : NodesToSave(state)) {
    std::vector<std::string> inputs = node->dangling_inputs;
    if (inputs.empty()) {
      for (const Value& input : node->inputs) inputs.push_back(input.name());
      for (const Node* control : node->controls) inputs.push_back("^" + control->name);
    }
    record.nodes.push_back(
        {node->name, node->op_name, std::move(inputs), node->device, node->attrs});
  }
  return record;
}

}  // namespace weir
