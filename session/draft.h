#ifndef WEIR_SESSION_DRAFT_H_
#define WEIR_SESSION_DRAFT_H_

#include <span>
#include <vector>

#include "weir/graph/node.h"

namespace weir {

// Tensors and nodes of the user's graph.
struct Request {
  std::vector<Value> feeds;
  std::vector<Value> fetches;
  std::vector<const Node*> targets;
};

// The part of a graph that a request needs, copied so that the compiler can change it.
//
// Only the order of effects can be observed, so a draft has none of the user's control edges. Each
// stateful node has one, to the stateful node before it, and other controls become `kept` values.
struct Draft {
  Graph graph;
  std::vector<Value> feeds;  // Placeholders.
  std::vector<Value> fetches;
  std::vector<Value> kept;  // Computed, in case that fails, though nothing may read them.
  const Node* last_effect = nullptr;

  // The nodes that are needed, each after all that it needs.
  std::vector<const Node*> Order() const;
};

// Fails if a node that is needed is unsupported, malformed, unfed or in a cycle.
Result<Draft> MakeDraft(const Request& request);

}  // namespace weir

#endif  // WEIR_SESSION_DRAFT_H_
