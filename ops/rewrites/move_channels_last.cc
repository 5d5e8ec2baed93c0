#include "weir/graph/builder.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/rewrites.h"
#include "weir/ops/window.h"

namespace weir {

Edit MoveChannelsLast(const Node& node, const Uses& /*uses*/) {
  if (!IsConv(node) && !IsPool(node)) return {};
  Window window = node.params.as<Window>();
  if (window.format == kNHWC) return {};
  window.format = kNHWC;
  std::vector<Input> inputs = InputsOf(node);
  inputs[0] = ToNhwc(node.input(0));
  return {ToNchw(AddNodeLike(node, inputs, window.ToAttrs(IsPool(node))))};
}

}  // namespace weir
