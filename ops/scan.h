// Ops that walk along one axis in order. A negative axis counts from the end.

#ifndef WEIR_OPS_SCAN_H_
#define WEIR_OPS_SCAN_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// The position of the first highest or lowest element, as int64 or int32. NaN is passed over. The
// axis must not be empty, and is not in the result.
Output ArgMax(const Input& x, const Input& axis, DType dtype = kInt64);
Output ArgMin(const Input& x, const Input& axis, DType dtype = kInt64);

struct ScanOptions {
  bool exclusive = false;  // Leave each element out of its own result.
  bool reverse = false;    // Start at the end.
};

// Running sums and products.
Output Cumsum(const Input& x, const Input& axis, const ScanOptions& options = {});
Output Cumprod(const Input& x, const Input& axis, const ScanOptions& options = {});

}  // namespace weir

#endif  // WEIR_OPS_SCAN_H_
