#include "weir/ops/matmul.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/product.h"

namespace weir {
namespace {

// The rows and the columns of the matrices in the last two axes.
std::array<int64_t, 2> MatrixIn(const Shape& shape, bool transposed) {
  const int64_t rows = shape[shape.rank() - 2];
  const int64_t columns = shape[shape.rank() - 1];
  return transposed ? std::array{columns, rows} : std::array{rows, columns};
}

MatMulOptions ReadFlags(AttrReader& attrs) {
  const bool batched = attrs.op() != "MatMul";
  return {attrs.Optional(batched ? "adj_x" : "transpose_a", false),
          attrs.Optional(batched ? "adj_y" : "transpose_b", false)};
}

Params ParseMatMul(AttrReader& attrs) { return Params::Of(ReadFlags(attrs)); }

// `combine` gives the batch axes of the result from those of the factors.
Result<Shape> Multiply(const Shape& a, const Shape& b, MatMulOptions options,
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

Result<Shape> NoBatch(const Shape& a, const Shape& b) {
  if (a.rank() > 0 || b.rank() > 0) return InvalidArgument("both inputs must be matrices");
  return Shape();
}

template <auto kCombine>
Result<Shape> ProductShape(const Inference& node) {
  return Multiply(node.shape(0), node.shape(1), node.params<MatMulOptions>(), kCombine);
}

// BatchMatMulV3 multiplies in the dtype of its result.
struct MixedProduct {
  MatMulOptions options;
  DType dtype;
};

constexpr DTypeSet kMultiplied = kFloats | kIndices;

Params ParseMixed(AttrReader& attrs) {
  return Params::Of(MixedProduct{ReadFlags(attrs), ParseDType(attrs, "Tout", kMultiplied)});
}

Status InferMixed(Inference& node) {
  const auto& [options, dtype] = node.params<MixedProduct>();
  WEIR_ASSIGN_OR_RETURN(Shape shape, Multiply(node.shape(0), node.shape(1), options, Broadcast));
  node.AddOutput(dtype, std::move(shape));
  return {};
}

std::vector<Output> LowerMixed(const Node& node) {
  const auto& product = node.params.as<MixedProduct>();
  const auto factor = [&](int i) {
    return node.inputs[i].dtype() == product.dtype ? node.input(i)
                                                   : Cast(node.input(i), product.dtype);
  };
  return {BatchMatMul(factor(0), factor(1), product.options)};
}

// For y = a b these are dy b' and a' dy. A factor that was given transposed gets the transpose of
// its gradient, which is the product of the transposes the other way round.
std::vector<Output> ProductGradient(const Backward& op) {
  const auto [transpose_a, transpose_b] = op.params<MatMulOptions>();
  const Output a = op.x(0), b = op.x(1), dy = op.dy();
  const auto multiply = op.node().Is("MatMul") ? MatMul : BatchMatMul;
  const auto gradient = [&](int i) {
    if (i == 0)
      return transpose_a ? multiply(b, dy, {transpose_b, true})
                         : multiply(dy, b, {false, !transpose_b});
    return transpose_b ? multiply(dy, a, {true, transpose_a})
                       : multiply(a, dy, {!transpose_a, false});
  };
  if (!op.node().Is("BatchMatMulV2")) return EachWanted(op, gradient);
  return EachWanted(op, [&](int i) { return Unbroadcast(op, i, gradient(i), /*own_axes=*/2); });
}

constexpr OpDef ProductOp(std::string_view name, Status (*infer)(Inference&)) {
  return {.name = name,
          .arity = 2,
          .types = {{{"T", kMultiplied, {0, 1}}}},
          .parse = ParseMatMul,
          .infer = infer,
          .traits = {.widens_halves = true},
          .gradient = ProductGradient};
}

constexpr OpDef kOps[] = {
    ProductOp("MatMul", InferWithShape<ProductShape<NoBatch>>),
    ProductOp("BatchMatMul", InferWithShape<ProductShape<Merge>>),
    ProductOp("BatchMatMulV2", InferWithShape<ProductShape<Broadcast>>),
    {.name = "BatchMatMulV3",
     .arity = 2,
     .types = {{{"Ta", kNumbers, {0, 0}}, {"Tb", kNumbers, {1, 1}}}},
     .parse = ParseMixed,
     .infer = InferMixed,
     .lower = LowerMixed,
     .gradient = ThroughLowering},
};

}  // namespace

std::span<const OpDef> MatMulOps() { return kOps; }

ProductGeometry ProductOf(const Problem& problem) {
  const auto [transpose_a, transpose_b] = problem.params<MatMulOptions>();
  const auto [rows, depth] = MatrixIn(problem.input(0).shape, transpose_a);
  const int64_t columns = MatrixIn(problem.input(1).shape, transpose_b)[1];
  using Strides = std::array<int64_t, 2>;
  return {rows, depth, columns, transpose_a ? Strides{1, rows} : Strides{depth, 1},
          transpose_b ? Strides{1, depth} : Strides{columns, 1}};
}

Result<Shape> BatchProductShape(const Shape& a, const Shape& b) {
  return Multiply(a, b, {}, Broadcast);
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

Output MatMul(const Input& a, const Input& b, const MatMulOptions& options) {
  return AddNode(OpNamed(kOps, "MatMul"), {a, b},
                 {{"transpose_a", options.transpose_a}, {"transpose_b", options.transpose_b}});
}

Output BatchMatMul(const Input& a, const Input& b, const MatMulOptions& options) {
  return AddNode(OpNamed(kOps, "BatchMatMulV2"), {a, b},
                 {{"adj_x", options.transpose_a}, {"adj_y", options.transpose_b}});
}

}  // namespace weir
