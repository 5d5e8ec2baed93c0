#ifndef WEIR_OPS_OWN_SIZES_H_
#define WEIR_OPS_OWN_SIZES_H_

#include <cstdint>
#include <span>

#include "weir/graph/sizes.h"

namespace weir {

// One size of a new shape: a number, or the size that the tensor has along one of its axes.
struct NewSize {
  int64_t number;
  bool is_axis = false;
};

// Reshape with no arithmetic on shapes, as the op _ReshapeByOwnSizes. Only rewrites make it.
Output ReshapeByOwnSizes(const Input& x, std::span<const NewSize> sizes);

// Whether a StridedSlice is sure to take all of an axis of its input, and to leave it in its place.
bool KeepsAxisWhole(Sizes& sizes, const Node& slice, int axis);

}  // namespace weir

#endif  // WEIR_OPS_OWN_SIZES_H_
