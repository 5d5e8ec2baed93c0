#ifndef WEIR_OPS_MATMUL_H_
#define WEIR_OPS_MATMUL_H_

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

struct MatMulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

// The product of two matrices.
Output MatMul(const Input& a, const Input& b, const MatMulOptions& options = {});

// The products of the matrices in the last two axes. The axes before those broadcast.
Output BatchMatMul(const Input& a, const Input& b, const MatMulOptions& options = {});

}  // namespace weir

#endif  // WEIR_OPS_MATMUL_H_
