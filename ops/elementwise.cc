#include "weir/ops/elementwise.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/axes.h"
#include "weir/ops/families.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/params.h"
#include "weir/ops/swish.h"
#include "weir/ops/window.h"

namespace weir {
namespace {

Result<Shape> BroadcastShape(const Inference& node) {
  return Broadcast(node.shape(0), node.shape(1));
}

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

constexpr DTypeSet kCastable = kNumbers | DTypeSet{kBool};

Params ParseCast(AttrReader& attrs) {
  const CastParams cast = {.dtype = attrs.Required<DType>("DstT"),
                           .truncate = attrs.Optional("Truncate", false)};
  if (!kCastable.contains(cast.dtype)) {
    attrs.Fail("DstT", absl::StrCat("is ", cast.dtype, " but must be ", kCastable.ToString()));
  }
  return Params::Of(cast);
}

Status InferCast(Inference& node) {
  node.AddOutput(node.params<CastParams>().dtype, node.shape(0));
  return {};
}

// An op whose inputs and output all have one of `dtypes`.
constexpr OpDef Arithmetic(std::string_view name, Arity arity, DTypeSet dtypes,
                           Status (*infer)(Inference&), Params (*parse)(AttrReader&) = nullptr) {
  return {.name = name,
          .arity = arity,
          .types = {{{"T", dtypes, {0, -1}}}},
          .parse = parse,
          .infer = infer,
          .traits = {.widens_halves = true, .elementwise = name != "BiasAdd"}};
}

constexpr OpDef Unary(std::string_view name, DTypeSet dtypes) {
  return Arithmetic(name, 1, dtypes, InferLikeInput);
}

constexpr OpDef Binary(std::string_view name, DTypeSet dtypes,
                       std::vector<Output> (*lower)(const Node&) = nullptr) {
  OpDef op = Arithmetic(name, 2, dtypes, InferWithShape<BroadcastShape>);
  op.lower = lower;
  return op;
}

std::vector<Output> LowerToAddV2(const Node& node) { return {Add(node.input(0), node.input(1))}; }

constexpr OpDef kOps[] = {
    Unary("Elu", kFloats),
    Unary("Exp", kFloats),
    Unary("Neg", kSignedNumbers),
    Unary("Relu", kNumbers),
    Unary("Relu6", kNumbers),
    Unary("Rsqrt", kFloats),
    Unary("Sigmoid", kFloats),
    Unary("Sqrt", kFloats),
    Unary("Square", kNumbers),
    Unary("Tanh", kFloats),
    Unary("_Swish", kFloats),
    Binary("Add", kNumbers, LowerToAddV2),
    Binary("AddV2", kNumbers),
    Binary("Maximum", kNumbers),
    Binary("Minimum", kNumbers),
    Binary("Mul", kNumbers),
    Binary("RealDiv", kFloats),
    Binary("Sub", kNumbers),
    Arithmetic("AddN", {1, Arity::kUnlimited}, kNumbers, InferWithShape<CommonShape>),
    Arithmetic("BiasAdd", 2, kNumbers, InferWithShape<BiasedShape>, ParseBiasAdd),
    Arithmetic("LeakyRelu", 1, kFloats, InferLikeInput, ParseLeakyRelu),
    {.name = "Cast",
     .types = {{{"SrcT", kCastable, {0, 0}}}},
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

Output Neg(const Input& x) { return AddNode(Op("Neg"), {x}); }
Output Square(const Input& x) { return AddNode(Op("Square"), {x}); }
Output Relu(const Input& x) { return AddNode(Op("Relu"), {x}); }
Output Relu6(const Input& x) { return AddNode(Op("Relu6"), {x}); }
Output Sqrt(const Input& x) { return AddNode(Op("Sqrt"), {x}); }
Output Rsqrt(const Input& x) { return AddNode(Op("Rsqrt"), {x}); }
Output Exp(const Input& x) { return AddNode(Op("Exp"), {x}); }
Output Elu(const Input& x) { return AddNode(Op("Elu"), {x}); }
Output Sigmoid(const Input& x) { return AddNode(Op("Sigmoid"), {x}); }
Output Tanh(const Input& x) { return AddNode(Op("Tanh"), {x}); }
Output Swish(const Input& x) { return AddNode(Op("_Swish"), {x}); }

Output AddN(const Inputs& terms) {
  return AddNode(Op("AddN"), terms.items(), {{"N", std::ssize(terms.items())}});
}

Output BiasAdd(const Input& x, const Input& bias, const BiasAddOptions& options) {
  return AddNode(Op("BiasAdd"), {x, bias}, {{"data_format", std::string(NameOf(options.format))}});
}

Output LeakyRelu(const Input& x, const LeakyReluOptions& options) {
  return AddNode(Op("LeakyRelu"), {x}, {{"alpha", options.alpha}});
}

Output Cast(const Input& x, DType dtype, const CastOptions& options) {
  return AddNode(Op("Cast"), {x}, {{"DstT", dtype}, {"Truncate", options.truncate}});
}

}  // namespace weir
