// Ops that pick elements by index. They take any dtype, and an index out of range is an error.

#ifndef WEIR_OPS_GATHER_H_
#define WEIR_OPS_GATHER_H_

#include <cstdint>

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

struct GatherOptions {
  int64_t axis = 0;
  // How many leading axes `x` and `indices` share. Each position along them has its own indices.
  int64_t batch_axes = 0;
};

// Puts the axes of `indices` in the place of `axis`: y[a, i, b] = x[a, indices[i], b].
Output Gather(const Input& x, const Input& indices, const GatherOptions& options = {});

// The last axis of `indices` holds subscripts into the first axes of `x`: y[i] = x[indices[i, :]].
Output GatherNd(const Input& x, const Input& indices);

}  // namespace weir

#endif  // WEIR_OPS_GATHER_H_
