#include "weir/ops/geometry/epilogue.h"
#include "weir/ops/rewrites/fuse/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

bool IsAddition(const Node& node) { return node.Is("BiasAdd") || node.Is("AddV2"); }

}  // namespace

bool FuseEpilogue(std::span<const Node* const> group, const Node& next) {
  group = FromLastLinear(group);
  const Node& first = *group.front();
  const bool has_epilogue =
      IsLinear(first) || first.Is("Conv3D") || first.Is("BatchMatMul") || first.Is("BatchMatMulV2");
  if (!has_epilogue || (group.size() > 1 && !IsAddition(*group.back()))) return false;
  const bool has_room = group.size() <= 2;  // For a bias and a residual.
  return ActivationOf(next.op_name) != Activation::kNone || (has_room && IsAddition(next));
}

}  // namespace weir
