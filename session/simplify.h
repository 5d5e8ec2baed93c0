#ifndef WEIR_SESSION_SIMPLIFY_H_
#define WEIR_SESSION_SIMPLIFY_H_

#include "weir/session/draft.h"
#include "weir/session/runtime.h"

namespace weir {

// Merges equal nodes, lowers, rewrites and folds, until nothing changes.
Status Simplify(Draft& draft, Runtime& runtime);

}  // namespace weir

#endif  // WEIR_SESSION_SIMPLIFY_H_
