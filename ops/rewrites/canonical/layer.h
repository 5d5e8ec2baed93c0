#ifndef WEIR_OPS_REWRITES_CANONICAL_LAYER_H_
#define WEIR_OPS_REWRITES_CANONICAL_LAYER_H_

#include <optional>

#include "weir/graph/rewrite.h"

namespace weir {

// A convolution or a product with one matrix that nothing else reads, perhaps with a constant bias.
// Its channels come last, and their number is known.
struct Layer {
  const Node* linear;
  std::optional<Value> bias;
};
std::optional<Layer> MatchLayer(Value value, const Uses& uses);

// Whether it is a BiasAdd along the last axis.
bool AddsChannelsLast(const Node& node);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_CANONICAL_LAYER_H_
