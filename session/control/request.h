#ifndef WEIR_SESSION_CONTROL_REQUEST_H_
#define WEIR_SESSION_CONTROL_REQUEST_H_

#include <functional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "weir/graph/node.h"

namespace weir {

struct WorkingGraph;

// Tensors and nodes of the user's graph.
struct Request {
  std::vector<Value> feeds;
  std::vector<Value> fetches;
  std::vector<const Node*> targets;
  std::vector<const Tensor*> changing;  // The cells of variables that must not be folded.
  // If set, it changes the compiler's copy before any rule does. It may append feeds and fetches.
  std::function<Status(WorkingGraph&)> edit;
  bool freezes = false;  // Whether the variables are going to be constants.
};

// The dtype and the shape that a feed of `value` must have.
Result<Operand> TypeOfFeed(Value value);

// What a run is given, and so need not compute.
class Fed {
 public:
  Fed() = default;
  explicit Fed(const Request& request) : values_(request.feeds.begin(), request.feeds.end()) {}

  bool Has(Value value) const { return values_.contains(value); }

  // Feeding a node's only output is as good as running it, unless it has an effect.
  bool Replaces(const Node& node) const;

  // Appends the nodes that must run for these controls and values.
  void AddNeeded(std::span<const Node* const> controls, std::span<const Value> values,
                 std::vector<const Node*>& needed) const;

 private:
  absl::flat_hash_set<Value> values_;
};

// Whether the node is stateful or writes to a variable.
bool HasEffect(const Node& node);

// The user's node that `node` stands for, which may be itself.
inline const Node* Original(const Node* node) { return node->source ? node->source : node; }

}  // namespace weir

#endif  // WEIR_SESSION_CONTROL_REQUEST_H_
