// Changes that make a graph which was written for inference fit for training. They keep its names.

#ifndef WEIR_NN_RETROFIT_H_
#define WEIR_NN_RETROFIT_H_

#include <string_view>

#include "weir/graph/editor.h"

namespace weir::nn {

// While it lives, new nodes are part of the layer of `node`.
class PartOfLayer : public Scope {
 public:
  PartOfLayer(const Node& node, std::string_view part);
};

// No gradient passes a rounding, so layers that took bytes take floats. Their weights stay small.
Result<Graph> WithoutRoundedInputs(const Graph& graph);

// Fails if a trainable variable still lies behind such a rounding.
Status CheckGradientsPass(const Graph& graph);

// Norms, activations and attention that are spelt out become single ops, whose gradients are far
// cheaper than those of their pieces.
Result<Graph> WithWholeLayers(const Graph& graph);

Status SetTrainable(Editor& editor, const Node& variable, bool trainable);

}  // namespace weir::nn

#endif  // WEIR_NN_RETROFIT_H_
