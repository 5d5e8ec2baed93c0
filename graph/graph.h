#ifndef WEIR_GRAPH_GRAPH_H_
#define WEIR_GRAPH_GRAPH_H_

#include <memory>
#include <source_location>
#include <string_view>
#include <utility>
#include <vector>

#include "weir/core/device_type.h"
#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// Nodes, as they were written or loaded. It is a handle: copies share the nodes. Nodes are only
// ever added, and one thread may add them while others run sessions on the graph.
class Graph {
 public:
  Graph();

  // No move leaves a graph without its nodes.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;

  // The output with a name such as "conv/Relu" or "split:1", or one that says there is none.
  Output Find(std::string_view name) const;

  // The placeholders that have no default.
  std::vector<Output> inputs() const;

  // The likely outputs: those of the nodes that compute something and that no other node reads.
  std::vector<Output> outputs() const;

  // The first error of any builder on this graph.
  Status status() const;

 private:
  friend struct GraphAccess;

  explicit Graph(std::shared_ptr<GraphState> state) : state_(std::move(state)) {}

  std::shared_ptr<GraphState> state_;
};

// While a scope lives, it applies to each node added to its graph. Scopes nest.
class Scope {
 public:
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 protected:
  explicit Scope(const Graph& graph);

  std::shared_ptr<GraphState> graph_;
};

// Puts "name/" before the names of new nodes.
class NameScope : public Scope {
 public:
  [[nodiscard]] NameScope(const Graph& graph, std::string_view name);
};

// Asks for new nodes to run on `device`.
class DeviceScope : public Scope {
 public:
  [[nodiscard]] DeviceScope(const Graph& graph, DeviceType device);
};

// Makes new nodes run only after `dependencies` have run.
class ControlScope : public Scope {
 public:
  [[nodiscard]] ControlScope(const Graph& graph, const std::vector<Output>& dependencies);
};

// A value that each run must feed. Sizes may be kAny.
Output Placeholder(const Graph& graph, std::string_view name, DType dtype,
                   const Shape& shape = Shape::UnknownRank(),
                   std::source_location here = std::source_location::current());

// A value that a run may feed, and that is `value` otherwise.
Output PlaceholderWithDefault(const Graph& graph, std::string_view name, const Input& value,
                              const Shape& shape = Shape::UnknownRank());

// A constant. The graph takes a tensor that is moved in, and copies one that could still change.
// Numbers become float32, or int32 if they are integers that fit.
Output Const(const Graph& graph, const Input& value, std::string_view name = {});

// `x` itself, under a name of your choice.
Output Identity(const Input& x, std::string_view name = {});

// A node with no value, to be run as a target. It runs `dependencies`.
Output Group(const Graph& graph, const std::vector<Output>& dependencies,
             std::string_view name = {},
             std::source_location here = std::source_location::current());

}  // namespace weir

#endif  // WEIR_GRAPH_GRAPH_H_
