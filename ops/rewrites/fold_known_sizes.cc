#include "weir/ops/elementwise.h"
#include "weir/ops/rewrites/rewrites.h"
#include "weir/ops/rewrites/sizes.h"

namespace weir {

Edit FoldKnownSizes(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("GatherV2") && !node.Is("StridedSlice")) return {};
  const Node& shape = *node.inputs[0].node;
  if (!shape.Is("Shape")) return {};
  const Value x = shape.inputs[0];
  const std::optional<std::vector<NewSize>> axes = SizesIn({&node}, x);
  if (!axes) return {};
  std::vector<int64_t> sizes;
  for (const NewSize& axis : *axes) {
    sizes.push_back(x.shape()[static_cast<int>(axis.number)]);
    if (sizes.back() == kAny) return {};
  }
  const Operand& result = node.outputs[0];
  return {Cast(Const(GraphAccess::GraphOf(node), Tensor::Of(sizes, result.shape)), result.dtype)};
}

}  // namespace weir
