// The branches, conditions and bodies that If, Case and While own.

#ifndef WEIR_GRAPH_FUNCTION_H_
#define WEIR_GRAPH_FUNCTION_H_

#include <string>
#include <vector>

#include "weir/graph/node.h"

namespace weir {

// A graph with parameters and results. It never changes once it is made.
struct Function {
  std::string name;
  Graph graph;
  std::vector<Value> parameters;  // Placeholders. The arguments decide their dtypes and shapes.
  std::vector<Value> results;
  std::vector<const Node*> effects;  // These run even if no result needs them.
};

}  // namespace weir

#endif  // WEIR_GRAPH_FUNCTION_H_
