// Ops on a tensor's shape. None of them moves an element.

#ifndef WEIR_OPS_RESHAPE_H_
#define WEIR_OPS_RESHAPE_H_

#include <cstdint>
#include <vector>

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// The same elements under another shape. One of the sizes may be -1, for whatever size fits.
Output Reshape(const Input& x, const Input& shape);

// Removes these axes, which have size 1. With none, it removes every axis of size 1.
Output Squeeze(const Input& x, const std::vector<int64_t>& axes = {});

// Adds an axis of size 1, which becomes `axis` of the result.
Output ExpandDims(const Input& x, const Input& axis);

// The sizes of `x`, as a vector of int32 or int64. This is TensorFlow's op Shape.
Output ShapeOf(const Input& x, DType dtype = kInt32);

// Scalars. These are TensorFlow's ops Size and Rank.
Output NumElementsOf(const Input& x, DType dtype = kInt32);
Output RankOf(const Input& x);

// The shape to which two shapes broadcast. All three are vectors.
Output BroadcastArgs(const Input& a, const Input& b);

// `x` itself, whose shape must be compatible with `shape`. Later ops know what `shape` says.
Output EnsureShape(const Input& x, const Shape& shape);

// `x` itself, as a constant for the purpose of gradients.
Output StopGradient(const Input& x);

}  // namespace weir

#endif  // WEIR_OPS_RESHAPE_H_
