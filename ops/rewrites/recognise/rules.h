// Rules that find a high-level op in its pieces, one to a file.

#ifndef WEIR_OPS_REWRITES_RECOGNISE_RULES_H_
#define WEIR_OPS_REWRITES_RECOGNISE_RULES_H_

#include "weir/graph/rewrite.h"

namespace weir {

// ShuffleNet's Reshape(Transpose(Reshape(x))) of an NCHW image => a Gather of its channels, which
// SinkTranspose can see through.
Edit RecogniseChannelShuffle(const Node& node, const Uses& uses);

// x * Sigmoid(x) => Swish(x).
Edit RecogniseSwish(const Node& node, const Uses& uses);

// Relu6(x) / 6 => Saturate(x / 6), Minimum(Maximum(x, 0), 1) => Saturate(x), and
// x * Saturate(x / 6 + 1 / 2) => HardSwish(x).
Edit RecogniseHardSwish(const Node& node, const Uses& uses);

// Reshape(MatMul(Reshape(x), w)) => BatchMatMul(x, w), if the reshapes merge the first axes of x
// and part them again. That is Keras's Dense, and its bias, activation and residual can then join
// it.
Edit RecogniseTensordot(const Node& node, const Uses& uses);

// Concat(x[n:], x[:n]) => Roll(x), as ONNX has to spell it, and two rolls => one.
Edit RecogniseRoll(const Node& node, const Uses& uses);

// ShuffleNet's Gather(Concat(a, b)) => Interleave(a, b), which takes in the slices after it.
Edit RecogniseInterleave(const Node& node, const Uses& uses);

// x * (1 + Erf(x / sqrt(2))) / 2 => Gelu(x), and likewise the forms with Erfc and with Tanh.
Edit RecogniseGelu(const Node& node, const Uses& uses);

// (x - Mean(x)) / Sqrt(variance + epsilon) * scale + offset => LayerNorm(x, scale, offset).
Edit RecogniseLayerNorm(const Node& node, const Uses& uses);

// BatchMatMul(Softmax(BatchMatMul(q, k) * scale + mask), v) => Attention(q, k, v, mask), which
// takes in the transposes before and after it. Masks may also select or multiply, on either side of
// the softmax, and q, k and v may be parts of one tensor.
Edit RecogniseAttention(const Node& node, const Uses& uses);

// x * f(Mean(x)) => the same with WithMeans(x), for an x that a depthwise convolution makes, and
// can add up while it is in the cache.
Edit RecogniseSqueezeExcite(const Node& node, const Uses& uses);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_RECOGNISE_RULES_H_
