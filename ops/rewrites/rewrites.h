// The compiler's rules, one to a file.

#ifndef WEIR_OPS_REWRITES_REWRITES_H_
#define WEIR_OPS_REWRITES_REWRITES_H_

#include "weir/graph/rewrite.h"

namespace weir {

// The nodes whose exact values a Round, a Floor, a cast or a comparison goes on to decide, with
// those in functions. `order` has each node after its inputs.
std::vector<const Node*> FindTies(std::span<const Node* const> order);

// f(x) => Cast(f(Cast(x, float32)), half), for an op that widens halves.
Edit WidenHalves(const Node& node, const Uses& uses);

// A convolution or pooling in NCHW => one in NHWC between transposes. Kernels see only NHWC.
Edit MoveChannelsLast(const Node& node, const Uses& uses);

// f(ToNchw(x)) => ToNchw(f(x)), so that the transpose meets the next layer's and they cancel.
Edit SinkTranspose(const Node& node, const Uses& uses);

// ShuffleNet's Reshape(Transpose(Reshape(x))) of an NCHW image => a Gather of its channels, which
// SinkTranspose can see through.
Edit RecogniseChannelShuffle(const Node& node, const Uses& uses);

// Transpose(Transpose(x, p), q) => one transpose, or none.
Edit MergeTransposes(const Node& node, const Uses& uses);

// Conv2D(Pad(x)) => Conv2D(x) with more padding, and likewise MaxPool where padding cannot win.
Edit FoldPadding(const Node& node, const Uses& uses);

// (Conv2D(x, w) + b) * s + c => Conv2D(x, w * s) + (b * s + c), for constants per output channel.
// Depthwise convolution and products with one matrix fold in the same way.
Edit FoldAffine(const Node& node, const Uses& uses);

// f(Reshape(layer)) => Reshape(f(layer)), for an activation, or a bias or a scale per channel.
Edit HoistEpilogue(const Node& node, const Uses& uses);

// x[:, i] => Gather(x, i, 1), for an i that a run computes. The slice would be bound anew for each
// i.
Edit IndexByGather(const Node& node, const Uses& uses);

// x * 1 => x. TensorFlow writes swish as x * Sigmoid(1 * x).
Edit DropUnitFactor(const Node& node, const Uses& uses);

// x[:, 0:size] => x. Exporters crop what they have padded, even by nothing.
Edit DropWholeSlice(const Node& node, const Uses& uses);

// Select(OnesLike(x) & mask, x, y) => Select(mask, x, y), as Keras masks the scores of attention.
Edit DropTrueMask(const Node& node, const Uses& uses);

// x * Sigmoid(x) => Swish(x).
Edit RecogniseSwish(const Node& node, const Uses& uses);

// Pow(x, 2) => Square(x), and Pow(x, 3) => Square(x) * x.
Edit ExpandPower(const Node& node, const Uses& uses);

// Shape(x)[i] => a constant, if that size is known though others are not. PyTorch's attention works
// out its scale from one.
Edit FoldKnownSizes(const Node& node, const Uses& uses);

// Reshape(x, [Shape(x)[0], 12, -1]) => one op with those sizes as attributes. Exporters write that
// arithmetic for every reshape with a symbolic size, and each Bind would have to evaluate it.
Edit InlineOwnSizes(const Node& node, const Uses& uses);

// The rules from here to the fusions make ops that only the CPU runs.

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

// Attention(Reshape(Transpose(Reshape(x))), ...) => Attention(Reshape(x), ...), for any chain of
// those and one pick whose shapes are known. PyTorch's MultiheadAttention splits its heads so.
Edit ReadHeadsInPlace(const Node& node, const Uses& uses);

// These four prepare images for the CPU's fused layers.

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

// x * f(Mean(x)) => the same with WithMeans(x), for an x that a depthwise convolution makes, and
// can add up while it is in the cache.
Edit RecogniseSqueezeExcite(const Node& node, const Uses& uses);

// Groups a convolution or a matrix product with the additions and the activation after it.
bool FuseEpilogue(std::span<const Node* const> group, const Node& next);

// Groups a depthwise convolution with the 1x1 convolutions before and after it, as in MobileNet.
bool FuseBottleneck(std::span<const Node* const> group, const Node& next);

// Groups a convolution with the Place, the WithMeans or, for a first layer, the MaxPool after it.
bool FuseDestination(std::span<const Node* const> group, const Node& next);

// Groups a 1x1 convolution with the concatenation, scale, shift and ReLU before it.
bool FusePrologue(std::span<const Node* const> group, const Node& next);

// Groups a chain of elementwise ops, so that it makes one pass over memory.
bool FuseElementwise(std::span<const Node* const> group, const Node& next);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_REWRITES_H_
