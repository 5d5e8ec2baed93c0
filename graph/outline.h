// Turns nodes that builders have added to a graph into functions.

#ifndef WEIR_GRAPH_OUTLINE_H_
#define WEIR_GRAPH_OUTLINE_H_

#include <span>
#include <string>
#include <vector>

#include "weir/graph/function.h"

namespace weir {

// A function that is still among the nodes of the graph in which it was written.
struct Sketch {
  std::string name;
  int body;  // The Node::body of its nodes.
  std::vector<Value> parameters;
  std::vector<Value> results;
  std::vector<const Node*> effects;  // These run even if no result needs them.
};

// While it lives, new nodes belong to its sketch, except for placeholders and variables.
class BodyScope : public Scope {
 public:
  [[nodiscard]] BodyScope(const Graph& graph, std::string name);

  Output AddParameter(DType dtype, const Shape& shape);

  // Fails if one of the results has failed, or is in another graph. A result that is only a node,
  // such as a training step, becomes `true` once that has run.
  Result<Sketch> Finish(std::span<const Output> results) &&;

 private:
  Sketch sketch_;
};

struct Outlined {
  std::vector<FunctionPtr> functions;
  // What any of them reads from outside. All take these after their own parameters.
  std::vector<Value> captures;
  // The nodes outside that any of them waits for.
  std::vector<const Node*> controls;
};

// With `is_loop`, the last function also gives back the captures after its own results.
Outlined Outline(std::span<const Sketch> sketches, bool is_loop);

}  // namespace weir

#endif  // WEIR_GRAPH_OUTLINE_H_
