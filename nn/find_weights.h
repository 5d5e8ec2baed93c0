// A file does not say which of its constants are weights, so they are told by what reads them.

#ifndef WEIR_NN_FIND_WEIGHTS_H_
#define WEIR_NN_FIND_WEIGHTS_H_

#include <functional>
#include <string_view>
#include <vector>

#include "weir/graph/node.h"
#include "weir/nn/weights.h"

namespace weir::nn {

struct WeightUse {
  Value operand() const { return layer->inputs[input]; }

  const Node* layer;
  int input;
  bool is_kernel;  // Whether the layer is a product or a convolution, and only weights make this
                   // input.
};

struct FoundWeight {
  const Node* source;  // The constant or the variable. For a quantised weight, its integers.
  Value value;
  bool quantized = false;
  std::vector<WeightUse> uses;
};

std::vector<FoundWeight> FindWeights(const Graph& graph);

// Those that have a selected use, with only those uses, if they are `eligible`. `kind` says what
// is.
Result<std::vector<FoundWeight>> SelectWeights(
    const Graph& graph, const Selection& selection, std::string_view kind,
    const std::function<bool(const FoundWeight&, const WeightUse&)>& eligible);

}  // namespace weir::nn

#endif  // WEIR_NN_FIND_WEIGHTS_H_
