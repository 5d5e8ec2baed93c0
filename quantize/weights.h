#ifndef WEIR_QUANTIZE_WEIGHTS_H_
#define WEIR_QUANTIZE_WEIGHTS_H_

#include "weir/core/tensor.h"
#include "weir/graph/graph.h"
#include "weir/quantize/quantize.h"

namespace weir {

// Nodes that give nearly the float32 `weights` from constants of integers and scales. The axes from
// `first_channel` to `end_channel` are those of the output channels, and lie at one end.
Result<Output> InIntegers(const Graph& graph, const Tensor& weights, int first_channel,
                          int end_channel, WeightType type);

}  // namespace weir

#endif  // WEIR_QUANTIZE_WEIGHTS_H_
