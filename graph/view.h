// Looking at the nodes of a graph, and adding one by the name of its op.

#ifndef WEIR_GRAPH_VIEW_H_
#define WEIR_GRAPH_VIEW_H_

#include <cstdint>
#include <functional>
#include <map>
#include <source_location>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "weir/graph/graph.h"

namespace [[gnu::visibility("default")]] weir {

// An empty list from a file has no type of its own, and shows as one of integers.
using AttrValue = std::variant<int64_t, float, bool, std::string, DType, Shape, Tensor,
                               std::vector<int64_t>, std::vector<float>, std::vector<std::string>,
                               std::vector<DType>, std::vector<Shape>>;
using AttrValues = std::map<std::string, AttrValue, std::less<>>;

// A node, which it cannot change. It keeps its graph alive.
class NodeView {
 public:
  // The node that gives `output`, or that output's error.
  static Result<NodeView> Of(const Output& output);

  // In the order in which they were added. Those inside a branch or a loop are left out.
  static std::vector<NodeView> AllOf(const Graph& graph);

  std::string_view op() const;
  std::string_view name() const;

  std::vector<Output> inputs() const;
  std::vector<Output> controls() const;  // The nodes that must run before it.

  // There are none if Weir cannot run it.
  std::vector<Output> outputs() const;

  // With the op's defaults for those that it was not given. Functions, tensors and hints, whose
  // names start with '_', are left out.
  AttrValues attrs() const;

  // The elements of a constant, which are read-only. A large one may be read from its file.
  Result<Tensor> value() const;

 private:
  explicit NodeView(Output output) : output_(std::move(output)) {}

  const Node& node() const;

  Output output_;
};

struct AddOpOptions {
  std::string_view name;  // The op's name, made unique, if empty.
};

// Adds a node with any op of docs/ops.md, or one from RegisterOp, and returns its outputs. The
// attributes that follow from the inputs, such as T and N, are set for you. A node with no value,
// or an error, is one Output.
std::vector<Output> AddOp(const Graph& graph, std::string_view op, const std::vector<Input>& inputs,
                          const AttrValues& attrs = {}, const AddOpOptions& options = {},
                          std::source_location here = std::source_location::current());

}  // namespace weir

#endif  // WEIR_GRAPH_VIEW_H_
