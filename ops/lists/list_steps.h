// What each op on lists does as it runs.

#ifndef WEIR_OPS_LISTS_LIST_STEPS_H_
#define WEIR_OPS_LISTS_LIST_STEPS_H_

#include <cstdint>
#include <span>

#include "weir/core/problem.h"

namespace weir {

struct ListParams {
  DType dtype;
  DType shape_dtype;
  int64_t length;  // That a list must have to be stacked, or kAny.
  bool grows;      // Whether an item may be set beyond the end.
};

namespace lists {

using Tensors = std::span<Tensor>;

Status Empty(const Params& params, Tensors in, Tensors out);
Status Reserve(const Params& params, Tensors in, Tensors out);
Status FromTensor(const Params& params, Tensors in, Tensors out);
Status Split(const Params& params, Tensors in, Tensors out);
Status Scatter(const Params& params, Tensors in, Tensors out);
Status ScatterInto(const Params& params, Tensors in, Tensors out);
Status PushBack(const Params& params, Tensors in, Tensors out);
Status PopBack(const Params& params, Tensors in, Tensors out);
Status Set(const Params& params, Tensors in, Tensors out);
Status UnsetItem(const Params& params, Tensors in, Tensors out);
Status UnsetLike(const Params& params, Tensors in, Tensors out);
Status SetLength(const Params& params, Tensors in, Tensors out);
Status Get(const Params& params, Tensors in, Tensors out);
Status Stack(const Params& params, Tensors in, Tensors out);
Status Gather(const Params& params, Tensors in, Tensors out);
Status Concat(const Params& params, Tensors in, Tensors out);
Status Length(const Params& params, Tensors in, Tensors out);
Status ItemShape(const Params& params, Tensors in, Tensors out);
Status Zeros(const Params& params, Tensors in, Tensors out);
Status Add(const Params& params, Tensors in, Tensors out);

}  // namespace lists
}  // namespace weir

#endif  // WEIR_OPS_LISTS_LIST_STEPS_H_
