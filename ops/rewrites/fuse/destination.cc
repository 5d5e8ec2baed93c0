#include "weir/ops/rewrites/fuse/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {

bool FuseDestination(std::span<const Node* const> group, const Node& next) {
  const Node& layer = *FromLastLinear(group).front();
  if (!IsConv(layer) || layer.inputs[1].constant() == nullptr) return false;
  if (next.Is("_Place")) return next.inputs.back().node == group.back();
  if (next.Is("_WithMeans")) return true;
  return next.Is("MaxPool") && layer.Is("Conv2D");
}

}  // namespace weir
