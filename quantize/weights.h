#ifndef WEIR_QUANTIZE_WEIGHTS_H_
#define WEIR_QUANTIZE_WEIGHTS_H_

#include <cstdint>

#include "weir/core/tensor.h"
#include "weir/graph/graph.h"

namespace weir {

// What shares a scale. Only a matrix whose depth is a multiple of 32 is cut into blocks of so many,
// and other weights become bytes by channel.
enum class Grain : uint8_t { kBytesByChannel, kByteBlocks, kNibbleBlocks };

// Nodes that give nearly the float32 `weights` from constants of integers and scales. The axes from
// `first_channel` to `end_channel` are those of the output channels, and lie at one end.
Result<Output> InIntegers(const Graph& graph, const Tensor& weights, int first_channel,
                          int end_channel, Grain grain);

}  // namespace weir

#endif  // WEIR_QUANTIZE_WEIGHTS_H_
