// The branches, conditions and bodies that If, Case and While own.

#ifndef WEIR_GRAPH_FUNCTION_H_
#define WEIR_GRAPH_FUNCTION_H_

#include <span>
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

  // Whether the file that it came from has it under this name, to be saved again as it is.
  bool in_library = false;
  // Why a branch fails whenever it is taken. It then has parameters and nothing else.
  Status fault;
};

// For a function that is being made. The name is one that a file allows a parameter.
Value AddParameter(Function& function, const Operand& type);

// The nodes that the results and the effects need, each after what it needs.
Result<std::vector<const Node*>> NodesOf(const Function& function);

// What is known of the results, given what is known of the arguments.
Result<std::vector<Operand>> InferCall(const Function& function,
                                       std::span<const Operand> arguments);

// Whether a loop's body gives back its parameter at `position` unchanged.
bool PassesThrough(const Function& body, int position);

// What is known of a tensor that may have either shape.
Shape EitherShape(const Shape& a, const Shape& b);

}  // namespace weir

#endif  // WEIR_GRAPH_FUNCTION_H_
