#include "weir/graph/import.h"

#include <algorithm>

#include "weir/core/budget.h"
#include "weir/core/cancel.h"
#include "weir/core/errors.h"
#include "weir/graph/function.h"
#include "weir/graph/node.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"

namespace weir {
namespace {

Status Connect(Node& node, const std::vector<std::string>& inputs, FindNode find) {
  Status fault;
  for (const std::string_view input : inputs) {
    const bool control = input.starts_with('^');
    const std::string_view whole = input.substr(control ? 1 : 0);
    // A node from an ONNX model may have a colon in its name.
    const auto [name, index] = find(whole) ? std::pair(whole, 0) : SplitOutputName(whole);
    const Node* producer = find(name);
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

const Node& AddUnconnected(GraphState& graph, NodeRecord& record, const OpTable& ops,
                           std::string_view origin) {
  return graph.Add({.name = record.name,
                    .op_name = record.op,
                    .device = std::move(record.device),
                    .origin = std::string(origin),
                    .attrs = std::move(record.attrs),
                    .op = ops.Find(record.op)});
}

Status ConnectLast(GraphState& graph, std::span<const NodeRecord> records, FindNode find) {
  const int first = graph.size() - static_cast<int>(records.size());
  std::vector<const Node*> added(records.size());
  for (int i = 0; i < std::ssize(records); ++i) {
    Node& node = graph.node(first + i);
    node.fault = Connect(node, records[i].inputs, find);
    if (node.fault.ok() && node.op != nullptr) node.fault = ParseAttrs(node);
    added[i] = &node;
  }
  const auto needs = [&](const Node& node, std::vector<const Node*>& needed) {
    for (const Value& input : node.inputs) {
      if (input.node->id >= first) needed.push_back(input.node);
    }
  };
  for (const Node* node : PostOrder(added, needs).nodes) {
    WEIR_RETURN_IF_ERROR(CancelScope::Check());
    const bool ready = node->op != nullptr && node->fault.ok() &&
                       std::ranges::all_of(node->inputs, &Node::inferred, &Value::node);
    // A feed may cut a failure off, so it is left for the compiler to find again.
    if (ready) std::ignore = InferOutputs(graph.node(node->id));
  }
  return {};
}

Result<Graph> Import(GraphRecord record, const OpTable& ops, std::string_view origin) {
  WEIR_RETURN_IF_ERROR(CheckNodes(std::ssize(record.nodes)));
  Graph graph;
  GraphState& state = *GraphAccess::State(graph);
  state.file_extras = std::move(record.extras);
  for (NodeRecord& node : record.nodes) {
    if (node.name.empty()) return InvalidArgument("node ", state.size(), " has no name");
    if (state.Find(node.name)) return InvalidArgument("two nodes are named '", node.name, "'");
    AddUnconnected(state, node, ops, origin);
  }
  WEIR_RETURN_IF_ERROR(
      ConnectLast(state, record.nodes, [&](std::string_view name) { return state.Find(name); }));
  return graph;
}

bool IsSavedInPieces(const Node& node) {
  return node.inferred && node.op != nullptr && node.op->decompose != nullptr;
}

Result<std::vector<NodeRecord>> InPlainOps(const Node& node, NodeRecord record, SpellOutput spell) {
  if (!IsSavedInPieces(node)) return std::vector{std::move(record)};
  Function pieces;
  Node whole = node;
  for (Value& input : whole.inputs) input = AddParameter(pieces, {input.dtype(), input.shape()});
  const std::vector<Output> results = node.op->decompose(whole);
  for (const Output& result : results) WEIR_RETURN_IF_ERROR(node.Blame(result.status()));

  const auto name_of = [&](const Node& piece) {
    std::string name = absl::StrCat(record.name, "/", piece.name);
    while (node.graph->Find(name) != nullptr) name += "_";
    return name;
  };
  const auto spelt = [&](Value value) {
    return spell(name_of(*value.node),
                 value.node->op == &kPlaceholderOp ? &kIdentityOp : value.node->op, value.index);
  };
  std::vector<NodeRecord> records;
  // Each input is read once, after the node's controls.
  for (size_t i = 0; const Value& input : whole.inputs) {
    NodeRecord& read = records.emplace_back(NodeRecord{name_of(*input.node),
                                                       "Identity",
                                                       {record.inputs[i++]},
                                                       node.device,
                                                       {{"T", input.dtype()}}});
    read.inputs.insert(read.inputs.end(), record.inputs.begin() + std::ssize(whole.inputs),
                       record.inputs.end());
  }
  for (const Node* piece : GraphAccess::State(pieces.graph)->nodes()) {
    if (piece->op == &kPlaceholderOp) continue;
    records.push_back({name_of(*piece), piece->op_name, {}, node.device, piece->attrs});
    for (const Value& input : piece->inputs) records.back().inputs.push_back(spelt(input));
  }
  NodeRecord& last =
      records.emplace_back(record.name, results.size() > 1 ? "IdentityN" : "Identity");
  std::vector<DType> dtypes;
  for (const Output& result : results) {
    last.inputs.push_back(spelt(GraphAccess::ValueOf(result)));
    dtypes.push_back(result.dtype());
  }
  last.device = node.device;
  last.attrs = {{"T", dtypes.size() > 1 ? Attr(dtypes) : Attr(dtypes[0])}};
  for (const auto& hint : node.attrs) {
    if (hint.first.starts_with('_')) last.attrs.insert(hint);
  }
  return records;
}

Result<GraphRecord> Export(const Graph& graph) {
  const GraphState& state = *GraphAccess::State(graph);
  GraphRecord record{.extras = state.file_extras};
  const auto spell = [](const std::string& name, const OpDef* /*op*/, int index) {
    return index == 0 ? name : absl::StrCat(name, ":", index);
  };
  for (const Node* node : NodesToSave(state)) {
    std::vector<std::string> inputs = node->dangling_inputs;
    if (inputs.empty()) {
      for (const Value& input : node->inputs) inputs.push_back(input.name());
      for (const Node* control : node->controls) inputs.push_back("^" + control->name);
    }
    WEIR_ASSIGN_OR_RETURN(
        std::vector<NodeRecord> plain,
        InPlainOps(*node, {node->name, node->op_name, std::move(inputs), node->device, node->attrs},
                   spell));
    std::ranges::move(plain, std::back_inserter(record.nodes));
  }
  return record;
}

}  // namespace weir
