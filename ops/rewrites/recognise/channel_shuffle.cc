#include "weir/ops/gather.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {
namespace {

constexpr int64_t kMostChannels = 1 << 16;  // Each costs an index.

// So a size of the result that is unknown was given as -1, and cannot be wrong.
bool IsFixedReshape(const Node& node, int rank) {
  return node.Is("Reshape") && node.inputs[1].constant() && node.outputs[0].shape.rank() == rank;
}

}  // namespace

Edit RecogniseChannelShuffle(const Node& node, const Uses& /*uses*/) {
  if (!IsFixedReshape(node, 4)) return {};
  const Node& swap = *node.inputs[0].node;
  if (PermutationOf(swap) != std::vector<int64_t>{0, 2, 1, 3, 4}) return {};
  const Node& split = *swap.inputs[0].node;
  if (!IsFixedReshape(split, 5)) return {};

  const Shape &image = split.inputs[0].shape(), &parts = split.outputs[0].shape;
  if (image != node.outputs[0].shape || AxesFrom(image, 1).num_elements() <= 0 ||
      parts[0] != image[0] || AxesOf(parts, 1, 3).num_elements() != image[1] ||
      AxesFrom(parts, 3) != AxesFrom(image, 2) || image[1] > kMostChannels) {
    return {};
  }
  std::vector<int64_t> order(image[1]);
  for (int64_t i = 0; i < image[1]; ++i) order[i] = i % parts[1] * parts[2] + i / parts[1];
  return {Gather(split.input(0), order, {.axis = 1})};
}

}  // namespace weir
