#include <algorithm>

#include "weir/ops/geometry/epilogue.h"
#include "weir/ops/rewrites/fuse/rules.h"

namespace weir {
namespace {

constexpr std::string_view kRescalingOps[] = {"AddV2", "BiasAdd",   "Cast",    "Mul",
                                              "Sub",   "_AddBytes", "_LookUp", "_Quantize"};

}  // namespace

bool FuseRescaling(std::span<const Node* const> group, const Node& next) {
  constexpr size_t kLongest = 12;
  if (!group.front()->op_name.starts_with("_Integer") || group.size() == kLongest) return false;
  return ActivationOf(next.op_name) != Activation::kNone ||
         std::ranges::count(kRescalingOps, next.op_name) != 0;
}

}  // namespace weir
