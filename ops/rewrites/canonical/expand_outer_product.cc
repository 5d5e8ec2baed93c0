#include "weir/ops/elementwise.h"
#include "weir/ops/matmul.h"
#include "weir/ops/rewrites/canonical/rules.h"

namespace weir {

Edit ExpandOuterProduct(const Node& node, const Uses& /*uses*/) {
  if (!node.Is("MatMul") && !node.Is("BatchMatMulV2")) return {};
  const auto [transpose_a, transpose_b] = node.params.as<MatMulOptions>();
  const Shape &a = node.inputs[0].shape(), &b = node.inputs[1].shape();
  if (transpose_a || transpose_b || a.rank() < 2 || b.rank() < 2) return {};
  return a[a.rank() - 1] == 1 && b[b.rank() - 2] == 1 ? Edit{node.input(0) * node.input(1)}
                                                      : Edit();
}

}  // namespace weir
