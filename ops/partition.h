// Ops that deal a tensor's rows out to several tensors, and gather them back. They take any dtype.
//
// A tensor of indices has one int32 for each row, so its shape is the start of the data's shape,
// and the rest of that is the shape of a row.

#ifndef WEIR_OPS_PARTITION_H_
#define WEIR_OPS_PARTITION_H_

#include <vector>

#include "weir/graph/output.h"
#include "weir/ops/inputs.h"

namespace [[gnu::visibility("default")]] weir {

// Output k has, in order, the rows of `data` whose entry in `partitions` is k. It may have none.
// An entry outside [0, count) is an error.
std::vector<Output> DynamicPartition(const Input& data, const Input& partitions, int count);

// Row indices[k][i] of the result is row i of data[k]. The highest index sets the number of rows.
// The last writer of a row wins, and a row that has none is zero. A negative index is an error.
Output DynamicStitch(const Inputs& indices, const Inputs& data);

// The same in Weir. TensorFlow, given the saved graph, lets any writer of a row win.
Output ParallelDynamicStitch(const Inputs& indices, const Inputs& data);

}  // namespace weir

#endif  // WEIR_OPS_PARTITION_H_
