// Rules that group nodes for one kernel, one to a file.

#ifndef WEIR_OPS_REWRITES_FUSE_RULES_H_
#define WEIR_OPS_REWRITES_FUSE_RULES_H_

#include "weir/graph/rewrite.h"

namespace weir {

// Groups a convolution or a matrix product with the additions and the activation after it.
bool FuseEpilogue(std::span<const Node* const> group, const Node& next);

// Groups a depthwise convolution with the 1x1 convolutions before and after it, as in MobileNet.
bool FuseBottleneck(std::span<const Node* const> group, const Node& next);

// Groups a convolution with the Place, the WithMeans or, for a first layer, the MaxPool after it.
bool FuseDestination(std::span<const Node* const> group, const Node& next);

// Groups a 1x1 convolution with the concatenation, scale, shift and ReLU before it.
bool FusePrologue(std::span<const Node* const> group, const Node& next);

// Groups a product of integers with all that may be done to its sums on their way to memory.
bool FuseRescaling(std::span<const Node* const> group, const Node& next);

// Groups a chain of elementwise ops, so that it makes one pass over memory.
bool FuseElementwise(std::span<const Node* const> group, const Node& next);

// Likewise for a device that generates its kernels. Scalars join too, as each step costs a launch,
// and the chain may end with a reduction, a softmax or a layer norm.
bool FuseGenerated(std::span<const Node* const> group, const Node& next);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_FUSE_RULES_H_
