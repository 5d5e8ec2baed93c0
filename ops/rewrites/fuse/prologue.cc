#include <algorithm>

#include "weir/ops/rewrites/fuse/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

// The steps of a prologue, in the order in which they may come.
enum class Step : uint8_t { kJoin, kScale, kShift, kClamp, kConvolve, kOther };

bool IsPerChannel(const Value& value) {
  const Shape& shape = value.shape();
  return shape.rank() == 1 || (shape.rank() == 4 && shape[1] == 1 && shape[2] == 1);
}

Step StepOf(const Node& node) {
  if (node.outputs.empty() || node.outputs[0].shape.rank() != 4) return Step::kOther;
  if (JoinsChannels(node)) return Step::kJoin;
  if (IsOneByOne(node)) return Step::kConvolve;
  if (node.Is("Relu") || node.Is("Relu6")) return Step::kClamp;
  if (std::ranges::count_if(node.inputs, IsPerChannel) != 1) return Step::kOther;
  if (node.Is("Mul")) return Step::kScale;
  return node.Is("AddV2") || node.Is("BiasAdd") ? Step::kShift : Step::kOther;
}

}  // namespace

bool FusePrologue(std::span<const Node* const> group, const Node& next) {
  // A ReLU alone is not worth keeping the convolution out of a bottleneck.
  if (StepOf(*group.front()) > Step::kScale || StepOf(next) == Step::kOther) return false;
  const auto out_of_order = [](const Node* a, const Node* b) { return StepOf(*a) >= StepOf(*b); };
  return std::ranges::adjacent_find(group, out_of_order) == group.end() &&
         !out_of_order(group.back(), &next);
}

}  // namespace weir
