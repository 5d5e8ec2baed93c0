// Rules that keep quantised numbers small, from layer to layer and in memory.

#ifndef WEIR_OPS_REWRITES_QUANTIZED_RULES_H_
#define WEIR_OPS_REWRITES_QUANTIZED_RULES_H_

#include "weir/graph/rewrite.h"

namespace weir {

// Cast(Minimum(Maximum(Round(x / scale) + zero, low), high)) => Quantize(x), which takes in a ReLU
// or a clamp before it. int8 becomes uint8 with its sign flipped, and the flips of a pair cancel.
Edit RecogniseQuantize(const Node& node, const Uses& uses);

// (Cast(bytes) - zero) * scale => Dequantize(bytes).
Edit RecogniseDequantize(const Node& node, const Uses& uses);

// Quantize(f(Dequantize(bytes))) => LookUp(bytes), for any elementwise f, or else the bytes
// themselves if it changes none.
Edit Tabulate(const Node& node, const Uses& uses);

// Quantize(MaxPool(Dequantize(bytes))) pools the bytes, and so for the ops that only move them. A
// sum, a product or a mean over pixels reads them as they are.
Edit StayInBytes(const Node& node, const Uses& uses);

// A product or a convolution of bytes with constant bytes => the same in integers, and then a
// scale.
Edit MultiplyIntegers(const Node& node, const Uses& uses);

// Gives its Encoding to a large constant that a product or a Gather reads.
Edit EncodeWeights(const Node& node, const Uses& uses);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_QUANTIZED_RULES_H_
