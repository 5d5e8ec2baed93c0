// Between a graph and the plain list of nodes that a file holds.

#ifndef WEIR_GRAPH_IMPORT_H_
#define WEIR_GRAPH_IMPORT_H_

#include <string>
#include <string_view>
#include <vector>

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

GraphRecord Export(const Graph& graph);

}  // namespace weir

#endif  // WEIR_GRAPH_IMPORT_H_
