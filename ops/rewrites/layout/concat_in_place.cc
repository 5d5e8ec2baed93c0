#include "weir/ops/fused/layer_ops.h"
#include "weir/ops/rewrites/layout/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {

Edit ConcatInPlace(const Node& node, const Uses& uses) {
  if (!JoinsChannels(node)) return {};
  int64_t convolved = 0;
  for (const Value& piece : PiecesOf(node)) {
    if (piece.shape().rank() != 4 || piece.shape()[3] <= 0 || piece.constant()) return {};
    const Node* layer = LayerBehind(piece, uses);
    if (layer != nullptr && layer->Is("Conv2D") && uses.Count(piece) == 1) {
      convolved += piece.shape()[3];
    }
  }
  // Each of the other pieces takes a step to copy.
  Placement placement{0, node.outputs[0].shape[3]};
  if (2 * convolved <= placement.channels) return {};
  std::optional<Output> wide;
  for (const Value& piece : PiecesOf(node)) {
    wide = Place(wide, piece.output(), placement);
    placement.first += piece.shape()[3];
  }
  return {*wide};
}

}  // namespace weir
