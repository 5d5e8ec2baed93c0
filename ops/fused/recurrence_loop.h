#ifndef WEIR_OPS_FUSED_RECURRENCE_LOOP_H_
#define WEIR_OPS_FUSED_RECURRENCE_LOOP_H_

#include <vector>

#include "weir/graph/node.h"

namespace weir {

// The results of a WeirRnn, a WeirGru or a WeirLstm from a While, which has a gradient.
std::vector<Output> RecurrenceAsLoop(const Node& node);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_RECURRENCE_LOOP_H_
