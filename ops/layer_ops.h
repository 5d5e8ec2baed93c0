// Ops on images that a convolution can do as it stores its results. Only rewrites make them, and
// only for the CPU.

#ifndef WEIR_OPS_LAYER_OPS_H_
#define WEIR_OPS_LAYER_OPS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "weir/graph/output.h"

namespace weir {

// Where some channels lie among those of a wider image.
struct Placement {
  int64_t first;
  int64_t channels;  // Of the wider image.
};

// _Place is `wide` with `x`, its last input, written over some of its channels. Without `wide` the
// other channels are undefined. A chain of these is a concatenation, and each can work in place.
Output Place(const std::optional<Output>& wide, const Output& x, const Placement& placement);

// _WithMeans gives `x` again, and then its mean over the pixels, as images of one pixel.
std::vector<Output> WithMeans(const Output& x);

}  // namespace weir

#endif  // WEIR_OPS_LAYER_OPS_H_
