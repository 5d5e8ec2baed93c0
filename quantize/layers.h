// Where a frozen graph can be quantised.

#ifndef WEIR_QUANTIZE_LAYERS_H_
#define WEIR_QUANTIZE_LAYERS_H_

#include <span>
#include <vector>

#include "weir/graph/node.h"

namespace weir {

// One input of one node.
struct Edge {
  Value value() const { return reader->inputs[input]; }

  const Node* reader;
  int input;
};

// A product, a convolution or a Gather, with float32 weights that follow from constants.
struct WeightedLayer {
  bool is_embedding() const { return weights.input == 0; }

  Edge weights;
  int first_channel;  // The axes of the weights along which the output channels lie.
  int end_channel;
};

// Those that have at least `fewest` weights.
std::vector<WeightedLayer> FindLayers(const Graph& graph, int64_t fewest);

// Where to quantise the layers' inputs, so that bytes go from layer to layer: before the ops that
// only move or pool them, and before the sums and concatenations of images.
std::vector<Edge> FindByteEdges(const Graph& graph, std::span<const WeightedLayer> layers);

}  // namespace weir

#endif  // WEIR_QUANTIZE_LAYERS_H_
