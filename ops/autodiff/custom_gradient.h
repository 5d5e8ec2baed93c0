// Gradients that belong to one node and not to its op: those of CustomGradient, and those that a
// file records in the hints of graph/hints.h.

#ifndef WEIR_OPS_AUTODIFF_CUSTOM_GRADIENT_H_
#define WEIR_OPS_AUTODIFF_CUSTOM_GRADIENT_H_

#include "weir/graph/node.h"

namespace weir {

// The node's own rule if it has one, or else its op's, which may be null.
GradientRule RuleOf(const Node& node);

}  // namespace weir

#endif  // WEIR_OPS_AUTODIFF_CUSTOM_GRADIENT_H_
