// The ops that name variables. TensorFlow's references and resource handles are one thing here: an
// output that stands for the variable, with its dtype and its shape.

#ifndef WEIR_GRAPH_VARIABLE_OPS_H_
#define WEIR_GRAPH_VARIABLE_OPS_H_

#include <span>
#include <string>

#include "weir/graph/node.h"

namespace weir {

struct VariableInfo {
  std::string name;  // In the store.
  DType dtype;
  Shape shape;
  std::string initial_value;  // The name of an output, if the variable initialises itself.
  bool trainable;
  bool seldom_written;  // As a trained model's weights are. See session/compile/folded_variables.h.
};

std::span<const OpDef> VariableOps();

bool IsVariable(const Node& node);

// Whether it is a variable that, in TensorFlow, only ops for handles can read.
bool IsHandle(const Node& node);

// Whether the node asks if the variable that is its input has a value.
bool AsksIfInitialized(const Node& node);

// For a node that IsVariable and has no fault.
VariableInfo InfoOf(const Node& variable);

}  // namespace weir

#endif  // WEIR_GRAPH_VARIABLE_OPS_H_
