// Ops that copy a regular part of a tensor.

#ifndef WEIR_OPS_SLICE_H_
#define WEIR_OPS_SLICE_H_

#include <cstdint>

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// Takes size[i] elements from begin[i] on, along each axis i. A size of -1 takes all that are left.
Output Slice(const Input& x, const Input& begin, const Input& size);

// Bit i of a mask applies to entry i of the subscript.
struct StridedSliceOptions {
  int64_t begin_mask = 0;        // `:end`
  int64_t end_mask = 0;          // `begin:`
  int64_t ellipsis_mask = 0;     // `...`, for at most one entry.
  int64_t new_axis_mask = 0;     // `None`
  int64_t shrink_axis_mask = 0;  // `begin` alone, which removes the axis.
};

// NumPy's x[begin[0]:end[0]:strides[0], begin[1]:end[1]:strides[1], and so on].
Output StridedSlice(const Input& x, const Input& begin, const Input& end, const Input& strides,
                    const StridedSliceOptions& options = {});

}  // namespace weir

#endif  // WEIR_OPS_SLICE_H_
