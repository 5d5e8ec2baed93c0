// The products that both the float ops and the quantised ones are lowered to.

#ifndef WEIR_FORMATS_ONNX_OPS_PRODUCTS_H_
#define WEIR_FORMATS_ONNX_OPS_PRODUCTS_H_

#include "weir/formats/onnx/ops/call.h"
#include "weir/ops/matmul.h"

namespace weir::onnx {

// NumPy's matmul, in which either factor may be a vector.
Output MatrixProduct(const Output& a, const Output& b, const MatMulOptions& options = {});

// Conv with the call's attributes. `bias` may be Output().
Result<Output> Convolve(Call& call, const Output& x, const Output& filter, const Output& bias);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_PRODUCTS_H_
