// Ops that combine the elements along some axes.

#ifndef WEIR_OPS_REDUCE_H_
#define WEIR_OPS_REDUCE_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

struct ReduceOptions {
  bool keep_dims = false;  // Leave each reduced axis in the result, with size 1.
};

// `axes` is one axis or a list, in which a negative axis counts from the end. A NaN among the
// elements makes the result NaN.
Output Sum(const Input& x, const Input& axes, const ReduceOptions& options = {});
Output Prod(const Input& x, const Input& axes, const ReduceOptions& options = {});

// For bools.
Output All(const Input& x, const Input& axes, const ReduceOptions& options = {});
Output Any(const Input& x, const Input& axes, const ReduceOptions& options = {});

// Of no elements these give the lowest and the highest value of the dtype, infinite if it can be.
Output Max(const Input& x, const Input& axes, const ReduceOptions& options = {});
Output Min(const Input& x, const Input& axes, const ReduceOptions& options = {});

// Integers are summed in 64 bits, and their mean is rounded towards zero. The mean of no elements
// is NaN, or zero for integers.
Output Mean(const Input& x, const Input& axes, const ReduceOptions& options = {});

// exp(logits) / sum(exp(logits)) along the last axis, without overflow.
Output Softmax(const Input& logits);

// Its logarithm, which stays finite where the softmax rounds to zero.
Output LogSoftmax(const Input& logits);

}  // namespace weir

#endif  // WEIR_OPS_REDUCE_H_
