#include "weir/graph/builder.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/rewrites/layout/rules.h"
#include "weir/ops/rewrites/match.h"

namespace weir {

Edit FlattenConcat(const Node& node, const Uses& /*uses*/) {
  // A chain of n of these becomes n * n / 2 edges.
  constexpr size_t kMostPieces = 64;
  if (!JoinsChannels(node)) return {};
  std::vector<Output> pieces;
  for (const Value& piece : PiecesOf(node)) {
    for (const Value& part :
         JoinsChannels(*piece.node) ? PiecesOf(*piece.node) : std::span(&piece, 1)) {
      pieces.push_back(part.output());
    }
  }
  if (pieces.size() == PiecesOf(node).size() || pieces.size() > kMostPieces) return {};
  return {Concat(pieces, 3)};
}

}  // namespace weir
