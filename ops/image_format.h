// Transposes between the two orders of an image's axes.

#ifndef WEIR_OPS_IMAGE_FORMAT_H_
#define WEIR_OPS_IMAGE_FORMAT_H_

#include <cstdint>
#include <vector>

#include "weir/ops/rearrange.h"

namespace weir {

// The permutations that move the channels of an image of this rank.
inline std::vector<int64_t> NhwcToNchw(int rank) {
  std::vector<int64_t> axes = {0, rank - 1};
  for (int axis = 1; axis < rank - 1; ++axis) axes.push_back(axis);
  return axes;
}

inline std::vector<int64_t> NchwToNhwc(int rank) {
  std::vector<int64_t> axes = {0};
  for (int axis = 2; axis < rank; ++axis) axes.push_back(axis);
  axes.push_back(1);
  return axes;
}

inline Output ToNchw(const Output& nhwc, int rank = 4) { return Transpose(nhwc, NhwcToNchw(rank)); }
inline Output ToNhwc(const Output& nchw, int rank = 4) { return Transpose(nchw, NchwToNhwc(rank)); }

}  // namespace weir

#endif  // WEIR_OPS_IMAGE_FORMAT_H_
