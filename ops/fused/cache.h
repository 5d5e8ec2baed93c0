// Ops on a tensor that grows along one axis, such as a decoder's keys, and on the buffer in which a
// StatefulRunner keeps it.

#ifndef WEIR_OPS_FUSED_CACHE_H_
#define WEIR_OPS_FUSED_CACHE_H_

#include <cstdint>

#include "weir/graph/output.h"

namespace weir {

// `buffer` with `rows` in the place of those from position `at` on. They must fit. `at` is int64: a
// scalar, or a vector with a position for each of the first axis. The kernel may find its result at
// the buffer's address, and then writes only the rows.
Output WriteAt(const Output& buffer, const Output& rows, const Output& at, int axis);

// `x` with at least `length` positions. Nothing may rely on the values of those that it gains.
Output Extend(const Output& x, const Output& length, int axis);

// The first `length` positions of a buffer that has them. Rules let other ops read the buffer
// instead, so that no shape depends on the length.
Output Prefix(const Output& buffer, const Output& length, int axis);

// An int64 scalar that is not negative, which graph/sizes.h then reckons with as with an open size.
Output GivenSize(const Output& scalar);

// The rows of a constant that has a part_reader, which is not loaded for that.
Output GatherFromFile(const Output& table, const Output& indices);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_CACHE_H_
