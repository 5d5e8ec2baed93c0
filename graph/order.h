#ifndef WEIR_GRAPH_ORDER_H_
#define WEIR_GRAPH_ORDER_H_

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/graph/node.h"

namespace weir {

struct Order {
  // The roots and all that they need, each after what it needs unless they are in a cycle.
  std::vector<const Node*> nodes;
  // The first cycle that was found, if any.
  std::vector<const Node*> cycle;
};

// Appends the nodes that `node` needs.
using Needs = absl::FunctionRef<void(const Node& node, std::vector<const Node*>& needed)>;

void InputsAndControls(const Node& node, std::vector<const Node*>& needed);

// Depth first, so that a value tends to be used soon after it is made. It does not recurse.
Order PostOrder(std::span<const Node* const> roots, Needs needs = InputsAndControls);

}  // namespace weir

#endif  // WEIR_GRAPH_ORDER_H_
