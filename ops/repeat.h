// Ops that repeat elements. They take any dtype.

#ifndef WEIR_OPS_REPEAT_H_
#define WEIR_OPS_REPEAT_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// A tensor of this shape whose elements are all the scalar `value`.
Output Fill(const Input& shape, const Input& value);

// Tensors with the dtype and the shape of `x`. Strings have no ones.
Output ZerosLike(const Input& x);
Output OnesLike(const Input& x);

// `x` as broadcasting would extend it to `shape`.
Output BroadcastTo(const Input& x, const Input& shape);

// multiples[i] copies of `x`, one after another, along each axis i.
Output Tile(const Input& x, const Input& multiples);

}  // namespace weir

#endif  // WEIR_OPS_REPEAT_H_
