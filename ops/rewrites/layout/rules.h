// Rules that spare data a move, one to a file.

#ifndef WEIR_OPS_REWRITES_LAYOUT_RULES_H_
#define WEIR_OPS_REWRITES_LAYOUT_RULES_H_

#include "weir/graph/rewrite.h"

namespace weir {

// A convolution or pooling in NCHW => one in NHWC between transposes. Kernels see only NHWC.
Edit MoveChannelsLast(const Node& node, const Uses& uses);

// f(ToNchw(x)) => ToNchw(f(x)), so that the transpose meets the next layer's and they cancel.
Edit SinkTranspose(const Node& node, const Uses& uses);

// Transpose(Transpose(x, p), q) => one transpose, or none.
Edit MergeTransposes(const Node& node, const Uses& uses);

// Attention(Reshape(Transpose(Reshape(x))), ...) => Attention(Reshape(x), ...), for any chain of
// those and one pick whose shapes are known. PyTorch's MultiheadAttention splits its heads so.
Edit ReadHeadsInPlace(const Node& node, const Uses& uses);

// Conv2D(Relu(Conv2D(x) + y)), where the outer has one tap and strides, => the same with the
// strides in the inner and on y, so that no pixel is computed only to be skipped. On its way a
// stride is a MaxPool of one tap. In the first ResNet both readers of a stage skip the same pixels.
Edit HoistStride(const Node& node, const Uses& uses);

// Concat(Concat(a, b), c) => Concat(a, b, c), along the channels. That copies no more, and leaves
// each of DenseNet's concatenations with one reader.
Edit FlattenConcat(const Node& node, const Uses& uses);

// Concat(Conv2D(...), ...) => Place(Place(Conv2D(...)), ...), so that each convolution writes into
// the result.
Edit ConcatInPlace(const Node& node, const Uses& uses);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_LAYOUT_RULES_H_
