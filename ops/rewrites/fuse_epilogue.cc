#include "weir/ops/epilogue.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/rewrites.h"

namespace weir {

bool FuseEpilogue(std::span<const Node* const> group, const Node& next) {
  group = FromLastLinear(group);
  const Node& first = *group.front();
  const bool has_epilogue =
      IsLinear(first) || first.Is("Conv3D") || first.Is("BatchMatMul") || first.Is("BatchMatMulV2");
  if (!has_epilogue || ActivationOf(group.back()->op_name) != Activation::kNone) {
    return false;
  }
  const bool has_room = group.size() <= 2;  // For a bias and a residual.
  return ActivationOf(next.op_name) != Activation::kNone ||
         (has_room && (next.Is("BiasAdd") || next.Is("AddV2")));
}

}  // namespace weir
