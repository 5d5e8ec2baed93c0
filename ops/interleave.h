#ifndef WEIR_OPS_INTERLEAVE_H_
#define WEIR_OPS_INTERLEAVE_H_

#include <cstdint>

#include "weir/graph/output.h"

namespace weir {

// Which positions along the last axis of two operands are interleaved.
struct InterleaveParams {
  int64_t first;
  int64_t pairs;
};

// a[first], b[first], a[first + 1], b[first + 1] and so on along the last axis, as _Interleave. It
// takes float32 of one shape. Only a rewrite makes it, and only for the CPU.
Output Interleave(const Input& a, const Input& b, const InterleaveParams& params);

}  // namespace weir

#endif  // WEIR_OPS_INTERLEAVE_H_
