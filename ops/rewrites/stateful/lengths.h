#ifndef WEIR_OPS_REWRITES_STATEFUL_LENGTHS_H_
#define WEIR_OPS_REWRITES_STATEFUL_LENGTHS_H_

#include <vector>

#include "weir/graph/sizes.h"

namespace weir {

// The int64 scalar.
Output Computed(const Size& size, const Graph& graph);

// Empty if the rank is not known.
std::vector<Size> AllSizes(Value tensor, Sizes& sizes);

// What `value` is a view of, and what it is but for the views that change no size.
Value Viewed(Value value);
}  // namespace weir

#endif  // WEIR_OPS_REWRITES_STATEFUL_LENGTHS_H_
