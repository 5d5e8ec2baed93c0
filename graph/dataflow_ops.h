// TensorFlow 1's control flow, in which a branch or a loop is wired from small ops. They never run:
// the compiler raises them to If and While.

#ifndef WEIR_GRAPH_DATAFLOW_OPS_H_
#define WEIR_GRAPH_DATAFLOW_OPS_H_

#include <cstdint>
#include <span>

#include "weir/graph/node.h"

namespace weir {

enum class Dataflow : uint8_t {
  kNone,
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopCond,
  kControlTrigger,
};

struct EnterParams {
  std::string frame;
  bool invariant;
};

Dataflow RoleOf(const Node& node);

// Checks that its input is a scalar bool, as that of a Switch must be, and hands it on.
extern const OpDef& kPredicateOp;

std::span<const OpDef> DataflowOps();

}  // namespace weir

#endif  // WEIR_GRAPH_DATAFLOW_OPS_H_
