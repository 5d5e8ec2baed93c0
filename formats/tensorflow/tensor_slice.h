// The parts in which a checkpoint may hold a variable, or a graph may want it.

#ifndef WEIR_FORMATS_TENSORFLOW_TENSOR_SLICE_H_
#define WEIR_FORMATS_TENSORFLOW_TENSOR_SLICE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "weir/core/constant.h"

namespace weir {

// A block of a tensor.
struct TensorSlice {
  struct Extent {
    int64_t start = 0;
    int64_t length = -1;  // For all of the axis.

    friend auto operator<=>(const Extent&, const Extent&) = default;
  };

  // Fails unless there is an extent within each axis of `whole`.
  static Result<TensorSlice> Of(const std::vector<Extent>& extents, const Shape& whole);

  // From RestoreV2's text, which has the whole shape and then the extents, as in "4 6 0,2:-". An
  // empty text stands for all of the tensor.
  static Result<TensorSlice> Parse(std::string_view text, const Shape& whole);

  TensorSlice Intersect(const TensorSlice& other) const;

  friend bool operator==(const TensorSlice&, const TensorSlice&) = default;

  std::vector<int64_t> starts;
  Shape shape;
};

struct StoredSlice {
  TensorSlice place;
  ConstantPtr value;
};

// The elements in `wanted`, from `parts` that have each of them once.
Result<ConstantPtr> Assemble(DType dtype, const TensorSlice& wanted,
                             std::vector<StoredSlice> parts);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_TENSOR_SLICE_H_
