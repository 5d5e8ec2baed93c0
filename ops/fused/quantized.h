// Ops on quantised numbers. Files and importers spell them out in casts and arithmetic, and rules
// make them from those pieces for a device that has kernels for them.

#ifndef WEIR_OPS_FUSED_QUANTIZED_H_
#define WEIR_OPS_FUSED_QUANTIZED_H_

#include <vector>

#include "weir/graph/node.h"
#include "weir/graph/output.h"
#include "weir/ops/geometry/quantization.h"
#include "weir/ops/geometry/window.h"

namespace weir {

// The same as the next two for either kind of byte, with a zero of that kind and no other bounds.
// They stand for their pieces in a graph, which so has far fewer nodes.
Output QuantizeLinear(const Output& x, float scale, int zero, DType dtype);
Output DequantizeLinear(const Output& bytes, float scale, int zero);

// Between float32 and uint8.
Output Quantize(const Output& x, const Quantization& how);
Output Dequantize(const Output& bytes, const Quantization& how);

// The float32 sum or product of what two tensors of uint8 stand for. They broadcast.
Output AddBytes(const Output& a, const Output& b, const Quantizations& how);
Output MultiplyBytes(const Output& a, const Output& b, const Quantizations& how);

// The float32 mean of each channel of NHWC images of uint8, as images of one pixel.
Output MeanOfBytes(const Output& images, const Quantization& how);

// table[x], where x is read as uint8. `table` is 256 bytes that follow from constants.
Output LookUp(const Output& x, const Output& table);

// A constant of each byte in turn, for the making of such a table.
Output EveryByte(const Output& like);

// int8 as uint8 that is greater by 128, or the other way round.
Output FlipSign(const Output& bytes);

// ONNX's DynamicQuantizeLinear: the uint8 that spans the range of `x` and zero, its scale and its
// zero.
std::vector<Output> DynamicQuantize(const Output& x);

// The factors of an exact int32 product, (x - zero) * (weights - weight_zeros).
struct IntegerFactors {
  Output x;             // uint8.
  Output weights;       // Constant bytes.
  Output zero;          // A scalar of uint8.
  Output weight_zeros;  // A constant of int32, for each of the last axis of the weights.
};
enum IntegerInput : uint8_t { kIntegerX, kIntegerWeights, kIntegerZero, kIntegerWeightZeros };

// The weights are a matrix. `x` has any number of rows, along any number of axes.
Output IntegerMatMul(const IntegerFactors& factors);

// As Conv2D in NHWC, perhaps in groups. The padding is `zero`.
Output IntegerConv(const IntegerFactors& factors, const Window& window);

// The int32 product of two float32 factors of known rank, whose elements are whole and within 255.
Output ExactProduct(const Output& a, const Output& b);

// uint8 of a known shape, with a byte for each number of so many bits. They follow one another
// along the last axis, from the low end of each byte.
Output UnpackBits(const Output& bytes, int bits);

// `whole` with an Encoding. All its parts follow from constants. The nibbles may be Output().
Output Encoded(const Output& whole, const Output& values, const Output& scales, const Output& zeros,
               bool may_round, const Output& nibbles);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_QUANTIZED_H_
