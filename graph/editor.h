#ifndef WEIR_GRAPH_EDITOR_H_
#define WEIR_GRAPH_EDITOR_H_

#include <string_view>
#include <vector>

#include "weir/graph/node.h"

namespace weir {

// A copy of a graph that no session has seen, so its nodes may change. Unlike ReplaceOutputs, it
// leaves each name on the new value.
class Editor {
 public:
  static Result<Editor> Of(const Graph& original);

  const Graph& graph() const { return graph_; }

  // A new node that computes what `node` does now, and is named `name` or after it.
  Output Duplicate(const Node& node, const std::string& name);

  // Makes a node with one output compute as the new node behind `value` does.
  Status Redefine(const Node& node, const Output& value);

  // `hint` is one of graph/hints.h.
  Status SetHint(const Node& node, std::string_view hint, Attr value);

  // The graph without the nodes that the changes have left unread.
  Result<Graph> Finish() const;

 private:
  explicit Editor(const Graph& copy);

  Graph graph_;
  std::vector<const Node*> ends_;
};

// For Editor. The first gives the nodes that nothing reads, and the second copies all that those
// need.
std::vector<const Node*> EndsOf(const GraphState& graph);
Result<Graph> CopyUpTo(const GraphState& graph, std::vector<const Node*> ends);

}  // namespace weir

#endif  // WEIR_GRAPH_EDITOR_H_
