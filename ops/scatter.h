// Ops that combine rows into the places that indices name. Rows for one place are combined in
// order, and an index out of range is an error.

#ifndef WEIR_OPS_SCATTER_H_
#define WEIR_OPS_SCATTER_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// Adds `updates` into zeros of this shape. The last axis of `indices` holds subscripts, as in
// GatherNd.
Output ScatterNd(const Input& indices, const Input& updates, const Input& shape);

// A copy of `x` in which x[indices[i, :]] is replaced by, or combined with, updates[i].
Output TensorScatterUpdate(const Input& x, const Input& indices, const Input& updates);
Output TensorScatterAdd(const Input& x, const Input& indices, const Input& updates);
Output TensorScatterSub(const Input& x, const Input& indices, const Input& updates);
Output TensorScatterMax(const Input& x, const Input& indices, const Input& updates);
Output TensorScatterMin(const Input& x, const Input& indices, const Input& updates);

// Row k of the result combines the rows of `data` whose id is k, and there are `count` rows. A
// negative id drops its row. A segment with no rows is 0, 1, or the lowest or the highest finite
// value.
Output UnsortedSegmentSum(const Input& data, const Input& ids, const Input& count);
Output UnsortedSegmentProd(const Input& data, const Input& ids, const Input& count);
Output UnsortedSegmentMax(const Input& data, const Input& ids, const Input& count);
Output UnsortedSegmentMin(const Input& data, const Input& ids, const Input& count);

// Likewise for a sorted vector of ids, the last of which sets the number of rows. A segment with no
// rows is 0, or 1 for a product.
Output SegmentSum(const Input& data, const Input& ids);
Output SegmentMean(const Input& data, const Input& ids);
Output SegmentProd(const Input& data, const Input& ids);
Output SegmentMax(const Input& data, const Input& ids);
Output SegmentMin(const Input& data, const Input& ids);

// Segments of Gather(data, indices). SqrtN divides each sum by the square root of its count.
Output SparseSegmentSum(const Input& data, const Input& indices, const Input& ids);
Output SparseSegmentMean(const Input& data, const Input& indices, const Input& ids);
Output SparseSegmentSqrtN(const Input& data, const Input& indices, const Input& ids);

}  // namespace weir

#endif  // WEIR_OPS_SCATTER_H_
