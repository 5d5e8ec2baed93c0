#include "weir/ops/matmul.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/ops/families.h"
#include "weir/ops/product.h"

namespace weir {
namespace {

Params ParseMatMul(AttrReader& attrs) {
  return Params::Of(
      MatMulOptions{attrs.Optional("transpose_a", false), attrs.Optional("transpose_b", false)});
}

Status InferMatMul(Inference& node) {
  const auto [transpose_a, transpose_b] = node.params<MatMulOptions>();
  const Shape& a = node.shape(0);
  const Shape& b = node.shape(1);
  if ((a.has_rank() && a.rank() != 2) || (b.has_rank() && b.rank() != 2)) {
    return InvalidArgument("both inputs must be matrices");
  }
  const int64_t columns = a[transpose_a ? 0 : 1];
  const int64_t rows = b[transpose_b ? 1 : 0];
  if (columns != kAny && rows != kAny && columns != rows) {
    return InvalidArgument("the first factor has ", Counted(columns, "column"),
                           " but the second has ", Counted(rows, "row"));
  }
  node.AddOutput(node.dtype(0), {a[transpose_a ? 1 : 0], b[transpose_b ? 0 : 1]});
  return {};
}

constexpr OpDef kMatMul = {.name = "MatMul",
                           .arity = 2,
                           .types = {{{"T", kFloats | kIndices, {0, 1}}}},
                           .parse = ParseMatMul,
                           .infer = InferMatMul,
                           .traits = {.widens_halves = true}};

}  // namespace

std::span<const OpDef> MatMulOps() { return {&kMatMul, 1}; }

ProductGeometry ProductOf(const Problem& problem) {
  const auto [transpose_a, transpose_b] = problem.params<MatMulOptions>();
  const Shape& a = problem.input(0).shape;
  const Shape& b = problem.input(1).shape;
  const auto strides = [](const Shape& matrix, bool transposed) {
    return transposed ? std::array<int64_t, 2>{1, matrix[1]} : std::array<int64_t, 2>{matrix[1], 1};
  };
  return {a[transpose_a ? 1 : 0], a[transpose_a ? 0 : 1], b[transpose_b ? 0 : 1],
          strides(a, transpose_a), strides(b, transpose_b)};
}

Output MatMul(const Input& a, const Input& b, const MatMulOptions& options) {
  return AddNode(kMatMul, {a, b},
                 {{"transpose_a", options.transpose_a}, {"transpose_b", options.transpose_b}});
}

}  // namespace weir
