#include "weir/ops/geometry/product.h"

#include "weir/core/errors.h"

namespace weir {
namespace {

// The rows and the columns of the matrices in the last two axes.
std::array<int64_t, 2> MatrixIn(const Shape& shape, bool transposed) {
  const int64_t rows = shape[shape.rank() - 2];
  const int64_t columns = shape[shape.rank() - 1];
  return transposed ? std::array{columns, rows} : std::array{rows, columns};
}

}  // namespace

Result<Shape> ProductShape(const Shape& a, const Shape& b, MatMulOptions options,
                           Result<Shape> (*combine)(const Shape&, const Shape&)) {
  if ((a.has_rank() && a.rank() < 2) || (b.has_rank() && b.rank() < 2)) {
    return InvalidArgument("both inputs must be matrices");
  }
  const auto [rows, a_depth] = MatrixIn(a, options.transpose_a);
  const auto [b_depth, columns] = MatrixIn(b, options.transpose_b);
  if (a_depth != kAny && b_depth != kAny && a_depth != b_depth) {
    return InvalidArgument("the first factor has ", Counted(a_depth, "column"),
                           " but the second has ", Counted(b_depth, "row"));
  }
  const auto batch = [](const Shape& x) { return x.has_rank() ? AxesOf(x, 0, x.rank() - 2) : x; };
  WEIR_ASSIGN_OR_RETURN(Shape shape, combine(batch(a), batch(b)));
  if (!shape.has_rank()) return shape;
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

ProductGeometry ProductOf(const Problem& problem) {
  const auto [transpose_a, transpose_b] = problem.params<MatMulOptions>();
  const auto [rows, depth] = MatrixIn(problem.input(0).shape, transpose_a);
  const int64_t columns = MatrixIn(problem.input(1).shape, transpose_b)[1];
  using Strides = std::array<int64_t, 2>;
  return {rows, depth, columns, transpose_a ? Strides{1, rows} : Strides{depth, 1},
          transpose_b ? Strides{1, depth} : Strides{columns, 1}};
}

int64_t MatrixOffset(const Shape& operand, const Shape& result, int64_t index) {
  int64_t offset = 0;
  int64_t stride = operand[operand.rank() - 1] * operand[operand.rank() - 2];
  for (int back = 3; back <= operand.rank(); ++back) {
    const int64_t size = result[result.rank() - back];
    if (operand[operand.rank() - back] != 1) offset += index % size * stride;
    stride *= operand[operand.rank() - back];
    index /= size;
  }
  return offset;
}

}  // namespace weir
