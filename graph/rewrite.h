// The interface between the compiler and the rules that it applies.

#ifndef WEIR_GRAPH_REWRITE_H_
#define WEIR_GRAPH_REWRITE_H_

#include <span>
#include <string_view>
#include <vector>

#include "weir/graph/node.h"

namespace weir {

// What a rule may know beyond the nodes themselves.
class Uses {
 public:
  virtual ~Uses() = default;

  // How often a value is read, counting a fetch as a read.
  virtual int Count(Value value) const = 0;

  // The nodes that read a value when the compiler last began to go through the graph. Those after
  // the node in hand have not been rewritten since.
  virtual std::span<const Node* const> Readers(Value value) const = 0;

  virtual Sizes& sizes() const = 0;

  // The node that a constant was folded from, whose inputs are constants too, or else null.
  virtual const Node* Unfolded(Value constant) const = 0;

  // The node behind `value` if it is an `op` and nothing else reads that value, or else null.
  const Node* Sole(Value value, std::string_view op) const {
    return value.node->Is(op) && Count(value) == 1 ? value.node : nullptr;
  }
};

// What takes a node's place: one Output for each of its own, made with the ordinary builders. Empty
// leaves the node as it is.
using Edit = std::vector<Output>;

// Looks at `node` and at what leads up to it, which is already rewritten and has its constants
// folded. An edit may change results by rounding alone, and may hide no error.
using Rewrite = Edit (*)(const Node& node, const Uses& uses);

// Whether `next`, the only reader of the last node of `group`, should join the group. A device may
// then run the group, or the start of it, as one kernel.
using Fusion = bool (*)(std::span<const Node* const> group, const Node& next);

}  // namespace weir

#endif  // WEIR_GRAPH_REWRITE_H_
