#ifndef WEIR_GRAPH_REPLACE_H_
#define WEIR_GRAPH_REPLACE_H_

#include <vector>

#include "weir/graph/graph.h"

namespace [[gnu::visibility("default")]] weir {

struct Replacement {
  Output from;
  Output to;  // In the same graph. It has the dtype of `from`, and each size that is known of that.
};

// A new graph, in which the nodes that read each `from` read its `to` instead:
//
//   Output weights = graph.Find("dense/kernel");
//   Result<Graph> halved = ReplaceOutputs(graph, {{weights, weights * 0.5}});
//
// The nodes that a `to` is computed by go on reading its `from`, and those that write to a variable
// go on doing so. Nodes keep their names, so use
// Find on the result. One that nothing reads any longer is left out. Constants are shared, not
// copied, and `graph` stays as it is.
Result<Graph> ReplaceOutputs(const Graph& graph, const std::vector<Replacement>& replacements);

}  // namespace weir

#endif  // WEIR_GRAPH_REPLACE_H_
