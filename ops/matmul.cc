#include "weir/ops/matmul.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/graph/sizes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/reshape.h"

namespace weir {
namespace {

MatMulOptions ReadFlags(AttrReader& attrs) {
  const bool batched = attrs.op() != "MatMul";
  return {attrs.Get<bool>(batched ? "adj_x" : "transpose_a"),
          attrs.Get<bool>(batched ? "adj_y" : "transpose_b")};
}

Params ParseMatMul(AttrReader& attrs) { return Params::Of(ReadFlags(attrs)); }

Result<Shape> NoBatch(const Shape& a, const Shape& b) {
  if (a.rank() > 0 || b.rank() > 0) return InvalidArgument("both inputs must be matrices");
  return Shape();
}

template <auto kCombine>
Result<Shape> ShapeOfProduct(const Inference& node) {
  return ProductShape(node.shape(0), node.shape(1), node.params<MatMulOptions>(), kCombine);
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
  WEIR_ASSIGN_OR_RETURN(Shape shape, ProductShape(node.shape(0), node.shape(1), options));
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
  return EachWanted(op, [&](int i) {
    if (i == 0 || transpose_a || a.shape().rank() <= 2 || b.shape().rank() != 2 ||
        b.shape().num_elements() < 1)
      return Unbroadcast(op, i, gradient(i), /*own_axes=*/2);
    // A matrix that the batch shares gets one product over all the rows.
    const Output rows = Reshape(a, {-1, b.shape()[transpose_b]}),
                 slopes = Reshape(dy, {-1, b.shape()[!transpose_b]});
    return transpose_b ? MatMul(slopes, rows, {.transpose_a = true})
                       : MatMul(rows, slopes, {.transpose_a = true});
  });
}

std::optional<Size> ProductSize(Sizes& sizes, const Node& node, int axis) {
  const int from_end = axis - node.outputs[0].shape.rank();
  if (from_end < -2) return sizes.Broadcast(node.inputs, from_end);
  const auto [transpose_a, transpose_b] = node.params.as<MatMulOptions>();
  const Value factor = node.inputs[from_end + 2];
  if (!factor.shape().has_rank()) return std::nullopt;
  const bool last = from_end == -1 ? !transpose_b : transpose_a;
  return sizes.Of({factor, factor.shape().rank() - (last ? 1 : 2)});
}

constexpr OpDef ProductOp(std::string_view name, std::string_view schema,
                          Status (*infer)(Inference&)) {
  return {.name = name,
          .schema = {schema, kMultiplied | kComplex},
          .parse = ParseMatMul,
          .infer = infer,
          .size_of = ProductSize,
          .gradient = ProductGradient};
}

constexpr std::string_view kBatched =
    "x: T, y: T -> output: T; adj_x: bool = false, adj_y: bool = false, grad_x: bool = false, "
    "grad_y: bool = false";

constexpr OpDef kMatmulOps[] = {
    ProductOp("MatMul",
              "a: T, b: T -> product: T; transpose_a: bool = false, transpose_b: bool = false, "
              "grad_a: bool = false, grad_b: bool = false",
              InferWithShape<ShapeOfProduct<NoBatch>>),
    ProductOp("BatchMatMul", kBatched, InferWithShape<ShapeOfProduct<Merge>>),
    ProductOp("BatchMatMulV2", kBatched, InferWithShape<ShapeOfProduct<Broadcast>>),
    {.name = "BatchMatMulV3",
     .schema = {"x: Ta, y: Tb -> output: Tout; adj_x: bool = false, adj_y: bool = false, grad_x: "
                "bool = false, grad_y: bool = false",
                kNumbers, kNumbers},
     .parse = ParseMixed,
     .infer = InferMixed,
     .lower = LowerMixed,
     .gradient = ThroughLowering},
};

}  // namespace

std::span<const OpDef> MatMulOps() { return kMatmulOps; }

Output MatMul(const Input& a, const Input& b, const MatMulOptions& options) {
  return AddNode(OpNamed(kMatmulOps, "MatMul"), {a, b},
                 {{"transpose_a", options.transpose_a}, {"transpose_b", options.transpose_b}});
}

Output BatchMatMul(const Input& a, const Input& b, const MatMulOptions& options) {
  return AddNode(OpNamed(kMatmulOps, "BatchMatMulV2"), {a, b},
                 {{"adj_x", options.transpose_a}, {"adj_y", options.transpose_b}});
}

}  // namespace weir
