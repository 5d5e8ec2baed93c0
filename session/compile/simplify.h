#ifndef WEIR_SESSION_COMPILE_SIMPLIFY_H_
#define WEIR_SESSION_COMPILE_SIMPLIFY_H_

#include "weir/session/compile/working_graph.h"
#include "weir/session/runtime/runtime.h"

namespace weir {

// Merges equal nodes, lowers, rewrites and folds, until nothing changes.
Status Simplify(WorkingGraph& working, Runtime& runtime);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_SIMPLIFY_H_
