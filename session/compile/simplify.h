#ifndef WEIR_SESSION_COMPILE_SIMPLIFY_H_
#define WEIR_SESSION_COMPILE_SIMPLIFY_H_

#include "absl/container/flat_hash_map.h"
#include "weir/session/compile/working_graph.h"
#include "weir/session/runtime/runtime.h"

namespace weir {

// Merges equal nodes, lowers, rewrites and folds, until nothing changes.
Status Simplify(WorkingGraph& working, Runtime& runtime);

// The same, but it decomposes nothing, and tells what has taken the place of each value that is
// gone. That may be gone in its turn.
Result<absl::flat_hash_map<Value, Value>> Recognise(WorkingGraph& working, Runtime& runtime);

}  // namespace weir

#endif  // WEIR_SESSION_COMPILE_SIMPLIFY_H_
