#include "weir/ops/fused/classifier_loss.h"
#include "weir/ops/rewrites/canonical/rules.h"

namespace weir {

Edit DropUnreadSlopes(const Node& node, const Uses& uses) {
  if (!node.Is("_ClassifierLoss")) return {};
  const auto& given = node.params.as<ClassifierLossParams>();
  ClassifierLossParams params = given;
  for (int i = 0; i < 3; ++i) params.slopes[i] &= uses.Count({&node, i + 1}) > 0;
  if (params.slopes == given.slopes) return {};
  Edit edit = ClassifierLoss(
      {node.input(0), node.input(1), node.input(2), node.input(3), node.input(4)}, params);
  for (int i = 0; i < 3; ++i) {
    if (params.slopes[i] != given.slopes[i])
      edit[i + 1] = node.input(i);  // Anything of its shape will do.
  }
  return edit;
}

}  // namespace weir
