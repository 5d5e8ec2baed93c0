#ifndef WEIR_OPS_REWRITES_FIND_TIES_H_
#define WEIR_OPS_REWRITES_FIND_TIES_H_

#include <span>
#include <vector>

#include "weir/graph/node.h"

namespace weir {

// The nodes whose exact values a Round, a Floor, a cast or a comparison goes on to decide, with
// those in functions. `order` has each node after its inputs.
std::vector<const Node*> FindTies(std::span<const Node* const> order);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_FIND_TIES_H_
