// The elements that a slice takes, worked out once for its shape rule and its kernels.

#ifndef WEIR_OPS_GEOMETRY_SELECTION_H_
#define WEIR_OPS_GEOMETRY_SELECTION_H_

#include <cstdint>
#include <vector>

#include "weir/core/tensor.h"
#include "weir/ops/slice.h"

namespace weir {

struct Selection {
  // Along an axis of unknown size, `count` may be kAny and `first` means nothing.
  struct Range {
    int64_t first = 0;
    int64_t count = 0;
    int64_t step = 1;
  };

  std::vector<Range> ranges;  // One for each axis of the input.
  Shape shape;                // Of the result.

  // The tensors are vectors of one length, which for Slice is the input's rank. It has one.
  static Result<Selection> OfSlice(const Shape& input, const Tensor& begin, const Tensor& size);
  static Result<Selection> OfStridedSlice(const Shape& input, const Tensor& begin,
                                          const Tensor& end, const Tensor& strides,
                                          const StridedSliceOptions& masks);
};

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_SELECTION_H_
