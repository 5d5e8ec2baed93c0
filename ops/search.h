// Ops that rank elements, or find some of them.

#ifndef WEIR_OPS_SEARCH_H_
#define WEIR_OPS_SEARCH_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

struct TopKResult {
  Output values;
  Output indices;  // int32.
};

// The k largest elements along the last axis, largest first. Ties keep their order, and NaN is
// largest.
TopKResult TopK(const Input& x, const Input& k);

// For each row of the float32 matrix `scores`, whether fewer than k of them exceed that of the
// row's target. It is false if the target is out of range or a score is not finite.
Output InTopK(const Input& scores, const Input& targets, const Input& k);

struct UniqueResult {
  Output values;   // In the order in which they first come.
  Output indices;  // For each element of the input, its position among `values`.
  Output counts;   // How often each value comes.
};

// Of a vector. No NaN equals another.
UniqueResult Unique(const Input& x, DType index_dtype = kInt32);

// The subscripts of the elements that are not zero or false, as the int64 rows of a matrix.
Output Where(const Input& condition);

// Takes boxes [y1, x1, y2, x2] in the order of their scores, and keeps each whose score is above
// `score_threshold` and whose intersection over union with each kept box is at most
// `iou_threshold`. Gives the int32 indices of at most `limit` of them.
Output NonMaxSuppression(const Input& boxes, const Input& scores, const Input& limit,
                         const Input& iou_threshold, const Input& score_threshold);

}  // namespace weir

#endif  // WEIR_OPS_SEARCH_H_
