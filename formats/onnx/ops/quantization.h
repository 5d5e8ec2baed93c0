// What the lowerings of quantised ops share. They spell everything in casts and arithmetic, which
// any device and TensorFlow can run, and from which rules make the CPU's ops on bytes.

#ifndef WEIR_FORMATS_ONNX_OPS_QUANTIZATION_H_
#define WEIR_FORMATS_ONNX_OPS_QUANTIZATION_H_

#include "weir/formats/onnx/ops/call.h"

namespace weir::onnx {

// The scales in an input, as float32. It is an error unless each is finite and above zero. Those of
// blocks need only be finite, as quantisers give each the sign of its block's largest element.
Result<Output> ScaleIn(Call& call, int input, bool of_blocks = false);

// The zero points in an input, as float32. They are 0 if it is left out.
Output ZeroIn(const Call& call, int input);

// The parameters are float32, and broadcast with `x`.
Output Quantized(const Output& x, const Output& scale, const Output& zero, DType dtype);
Output Dequantized(const Output& x, const Output& scale, const Output& zero);

// `x`, which has a known shape, with a scale and a zero for each block along `axis`.
Result<Output> DequantizedBlocks(const Output& x, const Output& scales, const Output& zeros,
                                 int axis, int64_t block);

// The tensor at `input`, by the one scale and zero that follow it.
Result<Output> DequantizedInput(Call& call, int input);

// `x` by the one scale at `input` and the zero after it. Without a zero the dtype is `usual`.
Result<Output> QuantizedResult(Call& call, const Output& x, int input, DType usual);

// The int32 product of two tensors of bytes less their zeros, which are bytes too or are Output().
Output IntegerProduct(const Output& a, const Output& a_zero, const Output& b, const Output& b_zero);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_QUANTIZATION_H_
