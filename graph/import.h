// Between a graph and the plain list of nodes that a file holds.

#ifndef WEIR_GRAPH_IMPORT_H_
#define WEIR_GRAPH_IMPORT_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/graph/graph.h"
#include "weir/graph/op_def.h"

namespace weir {

struct NodeRecord {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;  // "name", "name:1", or "^name" for a control dependency.
  std::string device;
  Attrs attrs;
};

struct GraphRecord {
  std::vector<NodeRecord> nodes;  // In any order.
  std::string extras;             // Whatever else the file format wants back when it saves.
};

// Keeps every node, even one that is unsupported, malformed or in a cycle. Only a name that is
// missing or repeated is an error here. `origin` names the file in the nodes' error messages.
Result<Graph> Import(GraphRecord record, const OpTable& ops, std::string_view origin);

// The two halves of Import, for a graph that grows. The first takes the record's attributes. The
// second is for the graph's last nodes, which came from `records`, and fails only if it is
// cancelled.
using FindNode = absl::FunctionRef<const Node*(std::string_view name)>;
const Node& AddUnconnected(GraphState& graph, NodeRecord& record, const OpTable& ops,
                           std::string_view origin);
Status ConnectLast(GraphState& graph, std::span<const NodeRecord> records, FindNode find);

Result<GraphRecord> Export(const Graph& graph);

// Whether its op has a decomposition, which takes its place so that TensorFlow can run the file.
bool IsSavedInPieces(const Node& node);

// The node's record, or those of its pieces. The last of them is an identity with its name.
using SpellOutput =
    absl::FunctionRef<std::string(const std::string& node, const OpDef* op, int index)>;
Result<std::vector<NodeRecord>> InPlainOps(const Node& node, NodeRecord record, SpellOutput spell);

}  // namespace weir

#endif  // WEIR_GRAPH_IMPORT_H_
