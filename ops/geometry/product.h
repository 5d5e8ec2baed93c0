#ifndef WEIR_OPS_GEOMETRY_PRODUCT_H_
#define WEIR_OPS_GEOMETRY_PRODUCT_H_

#include <array>
#include <cstdint>

#include "weir/core/problem.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/matmul.h"

namespace weir {

// [rows, depth] times [depth, columns]. The strides, in elements, take care of any transposes.
struct ProductGeometry {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  std::array<int64_t, 2> a_strides;
  std::array<int64_t, 2> b_strides;
};

// For a problem that starts with MatMul, or for one matrix of a BatchMatMul or a BatchMatMulV2.
ProductGeometry ProductOf(const Problem& problem);

// `combine` gives the batch axes of the result from those of the factors.
Result<Shape> ProductShape(const Shape& a, const Shape& b, MatMulOptions options = {},
                           Result<Shape> (*combine)(const Shape&, const Shape&) = Broadcast);

// The offset of matrix `index` of a batch of products, in an operand whose own batch broadcasts to
// it.
int64_t MatrixOffset(const Shape& operand, const Shape& result, int64_t index);

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_PRODUCT_H_
