// What builders call to add a node.

#ifndef WEIR_GRAPH_BUILDER_H_
#define WEIR_GRAPH_BUILDER_H_

#include <optional>
#include <source_location>
#include <string_view>
#include <vector>

#include "weir/graph/attrs.h"
#include "weir/graph/graph.h"
#include "weir/graph/op_def.h"

namespace weir {

struct NodeOptions {
  std::string_view name;  // The op's name, made unique, if empty.
  // These two come from the inputs unless given.
  const Graph* graph = nullptr;
  std::optional<std::source_location> here;
  // For an op that parses no attributes: what no file could hold, such as a function.
  Params params;
};

// Adds a node and returns its first output, or the first error among its inputs and itself. It
// turns tensors and numbers into constants and sets the attributes that hold their dtypes. The
// caller's line is that of the first input, so pass on an Input that the caller made.
Output AddNode(const OpDef& op, const std::vector<Input>& inputs, Attrs attrs = {},
               const NodeOptions& options = {});

// What AddNode returns for a node that fails. `options` gives the graph and the line.
Output FailNode(const OpDef& op, const Status& error, const NodeOptions& options);

// The first `count` outputs of the node behind `first`, or as many copies of its error.
std::vector<Output> AllOutputs(const Output& first, int count);

// Adds a node with the op of `like`, for rewrites. The type attributes follow the new inputs.
Output AddNodeLike(const Node& like, const std::vector<Input>& inputs, Attrs attrs);

// The attributes of a Const node. A tensor that could still change is copied.
Result<Attrs> ConstAttrs(const Input& value, DType dtype_for_numbers = kUnknownDType);
Attrs ConstAttrs(const ConstantPtr& value);

}  // namespace weir

#endif  // WEIR_GRAPH_BUILDER_H_
