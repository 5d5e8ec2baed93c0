// Rules that bring a graph to its simplest spelling, one to a file.

#ifndef WEIR_OPS_REWRITES_CANONICAL_RULES_H_
#define WEIR_OPS_REWRITES_CANONICAL_RULES_H_

#include "weir/graph/rewrite.h"

namespace weir {

// Arithmetic on complex numbers => that on their parts.
Edit SplitComplex(const Node& node, const Uses& uses);

// Adding strings => joining them, and choosing between strings or complex numbers => a gather.
Edit SpellOutStrings(const Node& node, const Uses& uses);

// Padding tokens by their row ids => by the row splits that those were made from.
Edit KeepRowSplits(const Node& node, const Uses& uses);

// Select(words == mask, id, Lookup(words)) => one host step, where the words were split from text.
// Kernels would be bound anew for each number of words.
Edit MaskOnTheHost(const Node& node, const Uses& uses);

// Atan(imaginary / real) => 0 for a frequency that is exactly absent, which is how PyTorch exports
// a phase. Such models count on the rounding noise that a less exact transform leaves there.
Edit KeepPhaseFinite(const Node& node, const Uses& uses);

// Conv2D(Pad(x)) => Conv2D(x) with more padding, and likewise MaxPool where padding cannot win.
Edit FoldPadding(const Node& node, const Uses& uses);

// (Conv2D(x, w) + b) * s + c => Conv2D(x, w * s) + (b * s + c), for constants per output channel.
// Depthwise convolution and products with one matrix fold in the same way.
Edit FoldAffine(const Node& node, const Uses& uses);

// f(Reshape(layer)) => Reshape(f(layer)), for an activation, a bias or a scale per channel, or
// a signal's residual.
Edit HoistEpilogue(const Node& node, const Uses& uses);

// x[:, i] => Gather(x, i, 1), for an i that a run computes. The slice would be bound anew for each
// i.
Edit IndexByGather(const Node& node, const Uses& uses);

// x * 1 => x. TensorFlow writes swish as x * Sigmoid(1 * x).
Edit DropUnitFactor(const Node& node, const Uses& uses);

// Cast(Cast(x, float32), half) => x, for an x in that half. Converters put it between every two
// ops.
Edit DropRoundTrip(const Node& node, const Uses& uses);

// MatMul(column, row) => column * row, which no precision rounds. Rotary embeddings multiply
// positions so, and bfloat16 cannot tell 256 from 257.
Edit ExpandOuterProduct(const Node& node, const Uses& uses);

// A _ClassifierLoss need not compute the gradients that nothing reads.
Edit DropUnreadSlopes(const Node& node, const Uses& uses);

// x[:, 0:size] => x. Exporters crop what they have padded, even by nothing.
Edit DropWholeSlice(const Node& node, const Uses& uses);

// Select(OnesLike(x) & mask, x, y) => Select(mask, x, y), as Keras masks the scores of attention.
Edit DropTrueMask(const Node& node, const Uses& uses);

// Select(true, x, 0) => x, as batch norm guards against an empty batch.
Edit DecideSelect(const Node& node, const Uses& uses);

// Pow(x, 2) => Square(x), and Pow(x, 3) => Square(x) * x.
Edit ExpandPower(const Node& node, const Uses& uses);

// Shape(x)[i] => a constant, if that size is known though others are not. PyTorch's attention works
// out its scale from one.
Edit FoldKnownSizes(const Node& node, const Uses& uses);

// Reshape(x, [Shape(x)[0], 12, -1]) => one op with those sizes as attributes. Exporters write that
// arithmetic for every reshape with a symbolic size, and each Bind would have to evaluate it.
Edit InlineOwnSizes(const Node& node, const Uses& uses);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_CANONICAL_RULES_H_
