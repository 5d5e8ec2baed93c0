#ifndef WEIR_GRAPH_VARIABLE_H_
#define WEIR_GRAPH_VARIABLE_H_

#include <string_view>
#include <vector>

#include "weir/graph/graph.h"

namespace [[gnu::visibility("default")]] weir {

struct VariableOptions {
  bool trainable = true;  // Whether an optimiser takes it by default.
};

// A tensor that keeps its value between runs, in the session's store under `name`. It takes the
// dtype and the shape of `initial_value`, which is computed when a session first needs the variable
// and the store has no value for it.
//
// A node that reads a variable sees the writes that it depends on, through inputs or a
// ControlScope. If it depends on none, it sees the value from before the run.
Output Variable(const Graph& graph, std::string_view name, const Input& initial_value,
                const VariableOptions& options = {});

// In the order in which they were added.
std::vector<Output> Variables(const Graph& graph);
std::vector<Output> TrainableVariables(const Graph& graph);

}  // namespace weir

#endif  // WEIR_GRAPH_VARIABLE_H_
