#include "weir/ops/elementwise.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/axes.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/families.h"
#include "weir/ops/params.h"
#include "weir/ops/swish.h"
#include "weir/ops/window.h"

namespace weir {
namespace {

Result<Shape> BiasedShape(const Inference& node) {
  Shape shape = node.shape(0);
  const Shape& bias = node.shape(1);
  if (!bias.CompatibleWith({kAny})) return InvalidArgument("the bias must be a vector");
  if (shape.has_rank()) {
    if (shape.rank() < 2) return InvalidArgument("the input must have at least 2 axes");
    const int axis = node.params<BiasAddOptions>().format == kNCHW ? 1 : shape.rank() - 1;
    if (!bias.CompatibleWith({shape[axis]})) {
      return InvalidArgument("the input has ", Counted(shape[axis], "channel"),
                             " but the bias has ", bias[0]);
    }
    if (shape[axis] == kAny) shape.set(axis, bias[0]);
  }
  return shape;
}

Params ParseBiasAdd(AttrReader& attrs) {
  return Params::Of(BiasAddOptions{.format = ParseDataFormat(attrs)});
}

Params ParseLeakyRelu(AttrReader& attrs) {
  return Params::Of(LeakyReluOptions{.alpha = attrs.Optional("alpha", LeakyReluOptions().alpha)});
}

Params ParseCast(AttrReader& attrs) {
  return Params::Of(CastParams{.dtype = ParseDType(attrs, "DstT", kNumbersAndBool),
                               .truncate = attrs.Optional("Truncate", false)});
}

Status InferCast(Inference& node) {
  node.AddOutput(node.params<CastParams>().dtype, node.shape(0));
  return {};
}

Params ParseBitcast(AttrReader& attrs) { return Params::Of(ParseDType(attrs, "type", kNumbers)); }

// The bytes of a wide element are the last axis of the narrow ones.
Status InferBitcast(Inference& node) {
  const DType from = node.dtype(0), to = node.params<DType>();
  Shape shape = node.shape(0);
  if (shape.has_rank() && SizeOf(from) > SizeOf(to)) shape.push_back(SizeOf(from) / SizeOf(to));
  if (shape.has_rank() && SizeOf(from) < SizeOf(to)) {
    const int64_t parts = SizeOf(to) / SizeOf(from);
    if (shape.rank() == 0 || !AxesFrom(shape, shape.rank() - 1).CompatibleWith({parts})) {
      return InvalidArgument("the last size must be ", parts, " to make ", to, " of ", from);
    }
    shape = AxesOf(shape, 0, shape.rank() - 1);
  }
  node.AddOutput(to, std::move(shape));
  return {};
}

Result<Shape> ClippedShape(const Inference& node) {
  for (const int bound : {1, 2}) {
    if (node.shape(bound).rank() != 0 && !node.shape(bound).CompatibleWith(node.shape(0))) {
      return InvalidArgument("a bound must be a scalar or have the input's shape");
    }
  }
  return node.shape(0);
}

std::vector<Output> LowerClip(const Node& node) {
  return {Maximum(Minimum(node.input(0), node.input(2)), node.input(1))};
}

Output SoftsignOf(const Output& x) { return x / (Abs(x) + 1); }
Output SquareOfDifference(const Output& a, const Output& b) { return Square(a - b); }

constexpr OpDef kOps[] = {
    Unary("Abs", kSignedNumbers),
    Unary("Elu", kFloats),
    Unary("Exp", kFloats),
    Unary("Neg", kSignedNumbers),
    Unary("Relu", kNumbers),
    Unary("Relu6", kNumbers),
    Unary("Rsqrt", kFloats),
    Unary("Selu", kFloats),
    Unary("Sigmoid", kFloats),
    Unary("Softplus", kFloats),
    Unary("Softsign", kFloats, From<SoftsignOf>),
    Unary("Sqrt", kFloats),
    Unary("Square", kNumbers),
    Unary("Tanh", kFloats),
    Unary("_Swish", kFloats),
    Binary("Add", kNumbers, From<Add>),
    Binary("AddV2", kNumbers),
    Binary("Maximum", kNumbers),
    Binary("Minimum", kNumbers),
    Binary("Mul", kNumbers),
    Binary("RealDiv", kFloats),
    Binary("Sub", kNumbers),
    Binary("SquaredDifference", kNumbers, From<SquareOfDifference>),
    Elementwise("AddN", {1, Arity::kUnlimited}, kNumbers, InferWithShape<CommonShape>),
    Elementwise("ClipByValue", 3, kNumbers, InferWithShape<ClippedShape>, LowerClip),
    {.name = "BiasAdd",
     .arity = 2,
     .types = {{{"T", kNumbers, {0, 1}}}},
     .parse = ParseBiasAdd,
     .infer = InferWithShape<BiasedShape>,
     .traits = {.widens_halves = true}},
    {.name = "LeakyRelu",
     .types = {{{"T", kFloats, {0, 0}}}},
     .parse = ParseLeakyRelu,
     .infer = InferLikeInput,
     .traits = {.widens_halves = true, .elementwise = true}},
    {.name = "Bitcast",
     .types = {{{"T", kNumbers, {0, 0}}}},
     .parse = ParseBitcast,
     .infer = InferBitcast},
    {.name = "Cast",
     .types = {{{"SrcT", kNumbersAndBool, {0, 0}}}},
     .parse = ParseCast,
     .infer = InferCast,
     .traits = {.elementwise = true}},
};

consteval const OpDef& Op(std::string_view name) { return OpNamed(kOps, name); }

}  // namespace

std::span<const OpDef> ElementwiseOps() { return kOps; }

Output Add(const Input& a, const Input& b) { return AddNode(Op("AddV2"), {a, b}); }
Output Sub(const Input& a, const Input& b) { return AddNode(Op("Sub"), {a, b}); }
Output Mul(const Input& a, const Input& b) { return AddNode(Op("Mul"), {a, b}); }
Output RealDiv(const Input& a, const Input& b) { return AddNode(Op("RealDiv"), {a, b}); }
Output Maximum(const Input& a, const Input& b) { return AddNode(Op("Maximum"), {a, b}); }
Output Minimum(const Input& a, const Input& b) { return AddNode(Op("Minimum"), {a, b}); }

Output SquaredDifference(const Input& a, const Input& b) {
  return AddNode(Op("SquaredDifference"), {a, b});
}

Output Abs(const Input& x) { return AddNode(Op("Abs"), {x}); }
Output Neg(const Input& x) { return AddNode(Op("Neg"), {x}); }
Output Square(const Input& x) { return AddNode(Op("Square"), {x}); }
Output Relu(const Input& x) { return AddNode(Op("Relu"), {x}); }
Output Relu6(const Input& x) { return AddNode(Op("Relu6"), {x}); }
Output Sqrt(const Input& x) { return AddNode(Op("Sqrt"), {x}); }
Output Rsqrt(const Input& x) { return AddNode(Op("Rsqrt"), {x}); }
Output Exp(const Input& x) { return AddNode(Op("Exp"), {x}); }
Output Elu(const Input& x) { return AddNode(Op("Elu"), {x}); }
Output Selu(const Input& x) { return AddNode(Op("Selu"), {x}); }
Output Softplus(const Input& x) { return AddNode(Op("Softplus"), {x}); }
Output Softsign(const Input& x) { return AddNode(Op("Softsign"), {x}); }
Output Sigmoid(const Input& x) { return AddNode(Op("Sigmoid"), {x}); }
Output Tanh(const Input& x) { return AddNode(Op("Tanh"), {x}); }
Output Swish(const Input& x) { return AddNode(Op("_Swish"), {x}); }

Output AddN(const Inputs& terms) {
  return AddNode(Op("AddN"), terms.items(), {{"N", std::ssize(terms.items())}});
}

Output ClipByValue(const Input& x, const Input& low, const Input& high) {
  return AddNode(Op("ClipByValue"), {x, low, high});
}

Output BiasAdd(const Input& x, const Input& bias, const BiasAddOptions& options) {
  return AddNode(Op("BiasAdd"), {x, bias}, {{"data_format", std::string(NameOf(options.format))}});
}

Output LeakyRelu(const Input& x, const LeakyReluOptions& options) {
  return AddNode(Op("LeakyRelu"), {x}, {{"alpha", options.alpha}});
}

Output Bitcast(const Input& x, DType dtype) {
  return AddNode(Op("Bitcast"), {x}, {{"type", dtype}});
}

Output Cast(const Input& x, DType dtype, const CastOptions& options) {
  return AddNode(Op("Cast"), {x}, {{"DstT", dtype}, {"Truncate", options.truncate}});
}

}  // namespace weir
