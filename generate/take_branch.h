#ifndef WEIR_GENERATE_TAKE_BRANCH_H_
#define WEIR_GENERATE_TAKE_BRANCH_H_

#include <string_view>

#include "weir/graph/graph.h"

namespace weir {

// A copy of the graph in which each If on the named input is replaced by the nodes of one branch.
Result<Graph> TakeBranch(const Graph& graph, std::string_view condition, bool then);

}  // namespace weir

#endif  // WEIR_GENERATE_TAKE_BRANCH_H_
