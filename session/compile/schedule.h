// Decides where each node of a working graph runs, when, and with which others.

#ifndef WEIR_SESSION_COMPILE_SCHEDULE_H_
#define WEIR_SESSION_COMPILE_SCHEDULE_H_

#include <vector>

#include "weir/session/compile/working_graph.h"
#include "weir/session/runtime/runtime.h"

namespace weir {

// A chain of nodes that a device may run as one kernel. Most have one node.
struct NodeGroup {
  std::vector<const Node*> nodes;
  DeviceType device = kCpu;
  // A segment's shapes are all known once the segments before it have run.
  int segment = 0;
  // Whether it is shape arithmetic, which Bind evaluates.
  bool at_bind = false;
  // Whether it is no chain, but updates of which none reads another's result.
  bool side_by_side = false;
};

// Whether the node runs before its segment's kernels, on whole tensors. It is a group by itself.
bool IsHostStep(const Node& node);

// All the nodes but constants and placeholders, in the order in which they run.
Result<std::vector<NodeGroup>> Schedule(const WorkingGraph& working, Runtime& runtime);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_SCHEDULE_H_
