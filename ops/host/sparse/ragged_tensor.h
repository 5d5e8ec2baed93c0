// A ragged tensor is its values, and the row splits of each of its ragged axes, outermost first.

#ifndef WEIR_OPS_HOST_SPARSE_RAGGED_TENSOR_H_
#define WEIR_OPS_HOST_SPARSE_RAGGED_TENSOR_H_

#include <vector>

#include "weir/graph/op_def.h"
#include "weir/ops/host/host_call.h"

namespace weir::host {

struct Ragged {
  // From the first `levels` inputs and the one after them.
  static Result<Ragged> Of(const HostCall& call, int levels);

  int64_t rows() const { return splits.empty() ? values.shape()[0] : std::ssize(splits[0]) - 1; }

  // As all the outputs.
  Status Give(const HostCall& call) const;

  std::vector<Ints> splits;
  Tensor values;
};

// For a shape rule.
Status ExpectRagged(const Inference& node, int levels);

// Builds a ragged tensor from runs of the rows of others, whose ranks and inner sizes are its own.
class RaggedJoiner {
 public:
  explicit RaggedJoiner(size_t levels) : splits_(levels, Ints{0}) {}

  // `from` must outlive it.
  void Append(const Ragged& from, int64_t first, int64_t end);

  // `item` is the shape of one value.
  Result<Ragged> Finish(DType dtype, const Shape& item) &&;

 private:
  struct Run {
    const Tensor* values;
    int64_t first;
    int64_t count;
  };

  std::vector<Ints> splits_;
  std::vector<Run> runs_;
  int64_t count_ = 0;
};

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_SPARSE_RAGGED_TENSOR_H_
