// Compositions that the lowerings of many ops need. Sizes and indices are int64, as in ONNX.
//
// A lowering works out sizes with ops, whether they are known or not, and folds the result before
// a shape rule reads it. So one formula serves fixed sizes, symbolic ones and those that are fed.

#ifndef WEIR_FORMATS_ONNX_OPS_ARRAYS_H_
#define WEIR_FORMATS_ONNX_OPS_ARRAYS_H_

#include <cstdint>
#include <limits>

#include "weir/formats/onnx/ops/call.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"

namespace weir::onnx {

inline constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();  // Of an axis, in a slice.
inline constexpr ReduceOptions kKeepDims = {.keep_dims = true};

// The error of a lowering that needs a rank. See ranks.h.
Status UnknownRank();

// The rank of `x`, which must be at least `least`.
Result<int> KnownRank(const Output& x, int least = 0);

// An axis of `x`, which has a rank, counted from the front.
Result<int> KnownAxis(const Output& x, int64_t axis);

// first, first + 1, and so on, up to but not including `end`.
Ints Consecutive(int64_t first, int64_t end);

// `x` itself if it has that dtype.
Output CastTo(const Output& x, DType dtype);

// A half as float32, so that a formula rounds once. Any other dtype stays.
Output Widened(const Output& x);

// The scalars below and above all others of a numeric dtype, which are infinite if they can be.
Tensor Lowest(DType dtype);
Tensor Highest(DType dtype);

// Floats as the nearest integers of `dtype` towards zero, or the ends of its range.
Output Saturate(const Output& x, DType dtype);

// The vector of the sizes of `x`, of those in [first, end), and the scalar size of one axis.
// Negative axes count from the end.
Output Dims(const Output& x);
Output Dims(const Output& x, int64_t first, int64_t end = kEnd);
Output Dim(const Output& x, int64_t axis);

// One element of a vector, and the only element of any tensor, as scalars.
Output At(const Output& vector, int64_t index);
Output AsScalar(const Output& x);

// One vector from scalars and vectors.
Output Join(const std::vector<Output>& parts);

// a / b rounded up.
Output CeilDiv(const Input& a, const Input& b);

// The integers in [first, end), and in [0, end).
Output Span(const Call& call, const Output& first, const Output& end);
Output Iota(const Call& call, const Output& end);

// What the evaluator knows of the shape that a vector lists.
Shape ListedShape(const Call& call, const Output& sizes);

// `x`, known to have what `shape` knows. It adds a node only if that is news.
Output Knowing(const Output& x, const Shape& shape);

// `x`, for a node that is unsupported, `otherwise` going on from its op's name, unless the scalar
// `condition` holds. If that is not known yet, each run that reads the result checks it.
Result<Output> Provided(const Call& call, const Output& x, const Output& condition,
                        std::string_view otherwise);

// Reshape, BroadcastTo and Fill, with all that is known of `sizes` in the result's shape.
Output Reshaped(const Call& call, const Output& x, const Output& sizes);
Output Stretched(const Call& call, const Output& x, const Output& sizes);
Output Filled(const Call& call, const Output& sizes, const Input& value);

// A vector as a tensor of this rank that varies only along `axis`.
Output AlongAxis(const Output& vector, int axis, int rank);

// `x` with its axis `from` moved to position `to`. Both count from the front.
Output MoveAxis(const Output& x, int from, int to);

// Python's first:end:step along one axis.
Output SliceAlong(const Output& x, int axis, int64_t first, int64_t end, int64_t step = 1);
Output SliceAlong(const Call& call, const Output& x, int axis, const Output& first,
                  const Output& end);

// Each slice along `axis`, `times` over in a row.
Output RepeatAlong(const Call& call, const Output& x, int axis, const Output& times);

// Whether that is known of a small tensor of integers.
bool NoneNegative(const Call& call, const Output& integers);

// Indices of which the negative ones count back from `size`, as ones that count from the front.
Output FromFront(const Call& call, const Output& indices, const Output& size);

// The vector `base` with `values` at `axes`, folded.
Output WithEntries(const Call& call, const Output& base, const Output& axes, const Output& values);

// `before` and `after` have an amount for each axis. Negative ones crop.
Output PadOrCrop(const Call& call, const Output& x, const Output& before, const Output& after,
                 const Input& value);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_ARRAYS_H_
