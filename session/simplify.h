#ifndef WEIR_SESSION_SIMPLIFY_H_
#define WEIR_SESSION_SIMPLIFY_H_

#include <span>

#include "weir/graph/rewrite.h"
#include "weir/session/draft.h"
#include "weir/session/folder.h"

namespace weir {

// Merges equal nodes, lowers, rewrites and folds, until nothing changes.
Status Simplify(Draft& draft, std::span<const Rewrite> rewrites, Folder& folder);

}  // namespace weir

#endif  // WEIR_SESSION_SIMPLIFY_H_
