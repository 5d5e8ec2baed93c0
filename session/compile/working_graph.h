#ifndef WEIR_SESSION_COMPILE_WORKING_GRAPH_H_
#define WEIR_SESSION_COMPILE_WORKING_GRAPH_H_

#include <span>
#include <vector>

#include "weir/graph/rewrite.h"
#include "weir/graph/variable_ops.h"
#include "weir/session/control/request.h"

namespace weir {

// The part of a graph that a request needs, copied so that the compiler can change it.
//
// Only the order of effects can be observed, so a working graph has none of the user's control
// edges. Each stateful node has one, to the stateful node before it, and other controls become
// `kept` values.
//
// Nor has it any variables. Each is a placeholder for its value before the run, a write is a pure
// function from one value to the next, and a read takes the value that it should see. IfTraining
// nodes are gone too.
//
// Each If, Case and While has working graphs of its own for its functions. They have only the
// parameters and the results that are needed, and a variable that they write is one more of each.
struct WorkingGraph {
  struct Variable {
    const Node* source;
    Value before;     // A placeholder, which is needed only if something reads it.
    Value has_value;  // Likewise.
    Value after;      // Its node is null unless the variable is written.
  };

  Graph graph;
  std::vector<Value> feeds;  // Placeholders.
  std::vector<Value> fetches;
  std::vector<Value> kept;  // Computed, in case that fails, though nothing may read them.
  const Node* last_effect = nullptr;
  std::vector<Variable> variables;
  std::span<const Rewrite> rewrites;  // They come before the backend's.
  // Specialisations for the graph that the others have left. They hide products from those.
  std::span<const Rewrite> last_rewrites;

  // Calls `visit` with each value that is wanted for its own sake.
  template <typename Self, typename Visit>
  static void ForEachRoot(Self& working, const Visit& visit) {
    for (auto& value : working.fetches) visit(value);
    for (auto& value : working.kept) visit(value);
    for (auto& variable : working.variables) {
      if (variable.after.node != nullptr) visit(variable.after);
    }
  }

  // The nodes that are needed for their own sake.
  std::vector<const Node*> Roots() const;

  // The nodes that are needed, each after all that it needs.
  std::vector<const Node*> Order() const;
};

// The node of the user's graph with which TensorFlow colocates `node`, or else that itself.
const Node& ColocationLeader(const Node& node);

// Fails if a node that is needed is unsupported, malformed, unfed or in a cycle.
Result<WorkingGraph> MakeWorkingGraph(const Request& request);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_WORKING_GRAPH_H_
