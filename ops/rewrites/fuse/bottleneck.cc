#include "weir/ops/rewrites/fuse/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

bool IsDepthwise(const Node& node) {
  return node.Is("DepthwiseConv2dNative") && node.inputs[1].constant() != nullptr;
}

}  // namespace

bool FuseBottleneck(std::span<const Node* const> group, const Node& next) {
  if (!IsConv(*group.front()) || !IsConv(next) || next.inputs[0].node != group.back()) return false;
  const Node& latest = *FromLastLinear(group).front();
  return IsDepthwise(next) ? &latest == group.front() && IsOneByOne(latest)
                           : IsOneByOne(next) && IsDepthwise(latest);
}

}  // namespace weir
