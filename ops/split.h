// Ops that cut a tensor of any dtype into several. A negative axis counts from the end.

#ifndef WEIR_OPS_SPLIT_H_
#define WEIR_OPS_SPLIT_H_

#include <cstdint>
#include <vector>

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// `count` parts of one size.
std::vector<Output> Split(const Input& x, int count, const Input& axis);

// Parts of these sizes, of which one may be -1 for what is left. This is TensorFlow's op SplitV.
std::vector<Output> SplitBySizes(const Input& x, const std::vector<int64_t>& sizes,
                                 const Input& axis);

// Undoes Stack. `count` is the size of the axis. This is TensorFlow's op Unpack.
std::vector<Output> Unstack(const Input& x, int count, int64_t axis = 0);

}  // namespace weir

#endif  // WEIR_OPS_SPLIT_H_
