// The names of nodes and of the values that pass through them.

#ifndef WEIR_GRAPH_NAMES_H_
#define WEIR_GRAPH_NAMES_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "weir/graph/node.h"

namespace weir {

// A loaded name, with '_' for each character that a builder's may not have.
std::string LegalName(std::string_view name);

// What `value` is before the nodes that only name it or check its shape.
Value Unnamed(Value value);

// The name of the layer that a node is part of: that of the node in an ONNX file, or else its own.
std::string_view LayerNameOf(const Node& node);

// The shortest start of `name` that one of the shell's `patterns` matches, and that is all of it or
// a scope in it: "block2" for "block*" and "block2/query/MatMul".
std::optional<std::string_view> MatchedScope(std::span<const std::string> patterns,
                                             std::string_view name);

}  // namespace weir

#endif  // WEIR_GRAPH_NAMES_H_
