#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/host/text/families.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {

Edit SpellOutStrings(const Node& node, const Uses& /*uses*/) {
  if (node.outputs.empty() || kNumbersAndBool.contains(node.outputs[0].dtype)) return {};
  if (node.Is("AddV2")) {
    const Output shape = BroadcastArgs(SizesOf(node.input(0)), SizesOf(node.input(1)));
    const auto spread = [&](int i) {
      return node.inputs[i].shape().rank() == 0 ? node.input(i) : BroadcastTo(node.input(i), shape);
    };
    return {host::JoinStrings(spread(0), spread(1))};
  }
  if (!node.Is("Select") && !node.Is("SelectV2")) return {};
  const Output a = node.input(1), b = node.input(2);
  const Output chosen = AddNodeLike(
      node, {node.input(0), PositionsIn(SizesOf(a)), PositionsIn(SizesOf(b)) + NumElementsOf(a)},
      {});
  return {Gather(Concat({Reshape(a, {-1}), Reshape(b, {-1})}, 0), chosen)};
}

}  // namespace weir
