// Where each node of a TensorFlow 1 graph lies among its branches and loops.

#ifndef WEIR_SESSION_CONTROL_REGIONS_H_
#define WEIR_SESSION_CONTROL_REGIONS_H_

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "weir/graph/dataflow_ops.h"
#include "weir/session/control/request.h"

namespace weir {

struct DataflowLoop;

// One loop, or one side of a predicate.
struct Level {
  DataflowLoop* loop = nullptr;
  Value predicate;
  bool side = false;
  const Node* source = nullptr;  // An Enter or a Switch, to blame.

  Level Opposite() const { return {loop, predicate, !side, source}; }
  friend bool operator==(const Level& a, const Level& b) {
    return a.loop == b.loop && a.predicate == b.predicate && a.side == b.side;
  }
};

// The levels around a node, outermost first. The node runs only where all the predicates agree.
using Region = std::vector<Level>;

struct DataflowLoop {
  std::vector<const Node*> enters;
  const Node* condition = nullptr;
  std::optional<Region> outside;  // Set for every loop of a Regions.
  int stage = 0;
};

// The nodes under one predicate cannot all be one If, as some may need what others gave to the
// world outside. So each has a stage: the most times that a path from it to a result leaves a
// branch. The nodes of one stage are one If, and higher stages run first. Each loop counts its
// stages anew.
class Regions {
 public:
  // A Merge of the two sides of a predicate.
  struct Choice {
    Level level;                // The side of inputs[0].
    std::array<int, 2> inputs;  // Positions among the Merge's.
  };

  // `nodes` are all that are needed, given these feeds.
  static Result<Regions> Of(std::span<const Node* const> nodes, const Fed& fed);

  Region OfNode(const Node& node) const;
  Region OfValue(Value value) const;
  int StageOf(const Node& node) const { return facts_.at(&node).stage; }

  // Null for any other node.
  const Choice* ChoiceOf(const Node& merge) const;

  // The loop of an Enter or an Exit.
  const DataflowLoop& LoopOf(const Node& node) const { return *facts_.at(&node).loop; }

 private:
  struct Facts {
    Region region;
    int stage = 0;
    DataflowLoop* loop = nullptr;
  };

  explicit Regions(const Fed& fed) : fed_(&fed) {}

  Status Locate(const Node& node);
  Status LocateMerge(const Node& merge, Region& region);
  void PassStageBack(const Node& node);
  Value PredicateOf(const Node& fork) const;

  const Fed* fed_;
  absl::node_hash_map<std::string, DataflowLoop> loops_;
  absl::node_hash_map<const Node*, Facts> facts_;
  absl::flat_hash_map<const Node*, Choice> choices_;
};

// Whether it is the Merge at the head of a loop, or the Switch that follows one.
bool IsLoopMerge(const Node& node);
bool IsLoopSwitch(const Node& node);

// Whether it is an Enter whose value is the same in every iteration.
bool EntersInvariant(const Node& node);

// The input of a loop's Merge that has this role: its Enter or its NextIteration.
const Node& InputOfLoopMerge(const Node& merge, Dataflow role);

}  // namespace weir

#endif  // WEIR_SESSION_CONTROL_REGIONS_H_
