#include "weir/ops/elementwise.h"

#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/graph/sizes.h"
#include "weir/ops/activation_grads.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/families.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/params.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/list_rows.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"

namespace weir {
namespace {

// The axis of the channels in input 0, which has a rank.
Result<int> ChannelAxis(const Inference& node) {
  const int rank = node.shape(0).rank();
  if (rank < 2) return InvalidArgument("the input must have at least 2 axes");
  return node.params<BiasAddOptions>().format == kNCHW ? 1 : rank - 1;
}

Result<Shape> BiasedShape(const Inference& node) {
  Shape shape = node.shape(0);
  const Shape& bias = node.shape(1);
  if (!bias.CompatibleWith({kAny})) return InvalidArgument("the bias must be a vector");
  if (shape.has_rank()) {
    WEIR_ASSIGN_OR_RETURN(const int axis, ChannelAxis(node));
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

Result<Shape> BiasShape(const Inference& node) {
  if (!node.shape(0).has_rank()) return Shape{kAny};
  WEIR_ASSIGN_OR_RETURN(const int axis, ChannelAxis(node));
  return Shape{node.shape(0)[axis]};
}

std::vector<Output> LowerBiasAddGrad(const Node& node) {
  const Output dy = node.input(0), rank = NumAxesOf(dy);
  if (node.params.as<BiasAddOptions>().format == kNHWC) return {Sum(dy, Range(0, rank - 1))};
  return {Sum(dy, Concat({Tensor::Of({0}, {1}), Range(2, rank)}, 0))};
}

constexpr OpDef kBiasAddGrad = {
    .name = "BiasAddGrad",
    .schema = {"out_backprop: T -> output: T; data_format: string = 'NHWC'", kNumbers},
    .parse = ParseBiasAdd,
    .infer = InferWithShape<BiasShape>,
    .lower = LowerBiasAddGrad,
    .gradient = ThroughLowering};

std::vector<Output> BiasAddGradient(const Backward& op) {
  return EachWanted(op, [&](int i) {
    return i == 0 ? op.dy() : AddNode(kBiasAddGrad, {op.dy()}, AttrsOf(op.node(), {"data_format"}));
  });
}

Params ParseCast(AttrReader& attrs) {
  return Params::Of(CastParams{.dtype = ParseDType(attrs, "DstT", kNumbersAndBool | kComplex),
                               .truncate = attrs.Get<bool>("Truncate")});
}

Status InferCast(Inference& node) {
  node.AddOutput(node.params<CastParams>().dtype, node.shape(0));
  return {};
}

Params ParseBitcast(AttrReader& attrs) {
  return Params::Of(ParseDType(attrs, "type", kNumbers | kComplex));
}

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

std::vector<Output> LowerSumOfLists(const Node& node) {
  if (node.inputs[0].dtype() != kVariant) return {};
  Output sum = node.input(0);
  for (int i = 1; i < std::ssize(node.inputs); ++i) sum = AddLists(sum, node.input(i));
  return {sum};
}

std::vector<Output> AddNGradient(const Backward& op) {
  return std::vector(op.num_inputs(), op.dy());
}

// The first operand wins a tie.
template <Output (*kPrefersFirst)(const Input&, const Input&)>
std::vector<Output> WinnerGradient(const Backward& op) {
  const Output first_wins = kPrefersFirst(op.x(0), op.x(1));
  return EachWanted(op, [&](int i) {
    return Unbroadcast(op, i,
                       i == 0 ? Select(first_wins, op.dy(), 0) : Select(first_wins, 0, op.dy()));
  });
}

// The rectifiers read y where it has the sign of x, so that x can be fused away.
std::vector<Output> LeakyReluGradient(const Backward& op) {
  const auto& options = op.params<LeakyReluOptions>();
  return {LeakyReluGrad(op.dy(), options.alpha >= 0 ? op.y() : op.x(), options)};
}

constexpr OpDef Rectifier(std::string_view name, DTypeSet dtypes, GradientRule gradient,
                          Lowering lower = nullptr) {
  return Elementwise(name, {"features: T -> activations: T", dtypes}, InferLikeInput, gradient,
                     lower);
}

constexpr OpDef kElementwiseOps[] = {
    Unary("Abs", kSignedNumbers, WEIR_GRADIENT(Sign(x) * dy)),
    Rectifier("Elu", kFloats, WEIR_GRADIENT(EluGrad(dy, y))),
    Unary("Exp", kFloats | kComplex, WEIR_GRADIENT(y* dy)),
    Unary("Neg", kSignedNumbers | kComplex, WEIR_GRADIENT(-dy)),
    Rectifier("Relu", kNumbers, WEIR_GRADIENT(ReluGrad(dy, y))),
    Rectifier("Relu6", kNumbers, WEIR_GRADIENT(Relu6Grad(dy, y))),
    Unary("Rsqrt", kFloats, WEIR_GRADIENT(RsqrtGrad(y, dy))),
    Rectifier("Selu", kFloats, WEIR_GRADIENT(SeluGrad(dy, y))),
    Unary("Sigmoid", kFloats, WEIR_GRADIENT(SigmoidGrad(y, dy))),
    Rectifier("Softplus", kFloats, WEIR_GRADIENT(SoftplusGrad(dy, x))),
    Rectifier("Softsign", kFloats, WEIR_GRADIENT(SoftsignGrad(dy, x)), From<SoftsignOf>),
    Unary("Sqrt", kFloats, WEIR_GRADIENT(SqrtGrad(y, dy))),
    Unary("Square", kNumbers | kComplex, WEIR_GRADIENT(2 * x * dy)),
    Unary("Tanh", kFloats, WEIR_GRADIENT(TanhGrad(y, dy))),
    Binary("Add", kAllDTypes - DTypeSet{kBool}, ThroughLowering, From<Add>),
    Binary("AddV2", kAllDTypes - DTypeSet{kBool}, WEIR_GRADIENTS(dy, dy)),
    Binary("Maximum", kNumbers, WinnerGradient<GreaterEqual>),
    Binary("Minimum", kNumbers, WinnerGradient<LessEqual>),
    Binary("Mul", kNumbers | kComplex, WEIR_GRADIENTS(dy* b, dy* a)),
    Binary("RealDiv", kFloats | kComplex, WEIR_GRADIENTS(dy / b, -(dy* y / b))),
    Binary("Sub", kNumbers | kComplex, WEIR_GRADIENTS(dy, -dy)),
    Binary("SquaredDifference", kNumbers, ThroughLowering, From<SquareOfDifference>),
    Elementwise("AddN", {"inputs: T*N -> sum: T", kNumbers | DTypeSet{kVariant}},
                InferWithShape<CommonShape>, AddNGradient, LowerSumOfLists),
    Elementwise("ClipByValue",
                {"t: T, clip_value_min: T, clip_value_max: T -> output: T", kNumbers},
                InferWithShape<ClippedShape>, ThroughLowering, LowerClip),
    kBiasAddGrad,
    {.name = "BiasAdd",
     .schema = {"value: T, bias: T -> output: T; data_format: string = 'NHWC'", kNumbers},
     .parse = ParseBiasAdd,
     .infer = InferWithShape<BiasedShape>,
     .size_of = SizeOfFirstInput,
     .gradient = BiasAddGradient},
    {.name = "LeakyRelu",
     .schema = {"features: T -> activations: T; alpha: float = 0.2, T: type = float32", kFloats},
     .parse = ParseLeakyRelu,
     .infer = InferLikeInput,
     .traits = {.elementwise = true},
     .gradient = LeakyReluGradient},
    {.name = "Bitcast",
     .schema = {"input: T -> output: type", kNumbers | kComplex},
     .parse = ParseBitcast,
     .infer = InferBitcast,
     .no_gradient = "it reads bits and not numbers"},
    {.name = "Cast",
     .schema = {"x: SrcT -> y: DstT; Truncate: bool = false", kNumbersAndBool | kComplex},
     .parse = ParseCast,
     .infer = InferCast,
     .traits = {.elementwise = true},
     .moved_inputs = {0, 0},
     .gradient = WEIR_GRADIENT(Cast(dy, x.dtype()))},
};

consteval const OpDef& ElementwiseOp(std::string_view name) {
  return OpNamed(kElementwiseOps, name);
}

}  // namespace

std::span<const OpDef> ElementwiseOps() { return kElementwiseOps; }

Output Add(const Input& a, const Input& b) { return AddNode(ElementwiseOp("AddV2"), {a, b}); }
Output Sub(const Input& a, const Input& b) { return AddNode(ElementwiseOp("Sub"), {a, b}); }
Output Mul(const Input& a, const Input& b) { return AddNode(ElementwiseOp("Mul"), {a, b}); }
Output RealDiv(const Input& a, const Input& b) { return AddNode(ElementwiseOp("RealDiv"), {a, b}); }
Output Maximum(const Input& a, const Input& b) { return AddNode(ElementwiseOp("Maximum"), {a, b}); }
Output Minimum(const Input& a, const Input& b) { return AddNode(ElementwiseOp("Minimum"), {a, b}); }

Output SquaredDifference(const Input& a, const Input& b) {
  return AddNode(ElementwiseOp("SquaredDifference"), {a, b});
}

Output Abs(const Input& x) { return AddNode(ElementwiseOp("Abs"), {x}); }
Output Neg(const Input& x) { return AddNode(ElementwiseOp("Neg"), {x}); }
Output Square(const Input& x) { return AddNode(ElementwiseOp("Square"), {x}); }
Output Relu(const Input& x) { return AddNode(ElementwiseOp("Relu"), {x}); }
Output Relu6(const Input& x) { return AddNode(ElementwiseOp("Relu6"), {x}); }
Output Sqrt(const Input& x) { return AddNode(ElementwiseOp("Sqrt"), {x}); }
Output Rsqrt(const Input& x) { return AddNode(ElementwiseOp("Rsqrt"), {x}); }
Output Exp(const Input& x) { return AddNode(ElementwiseOp("Exp"), {x}); }
Output Elu(const Input& x) { return AddNode(ElementwiseOp("Elu"), {x}); }
Output Selu(const Input& x) { return AddNode(ElementwiseOp("Selu"), {x}); }
Output Softplus(const Input& x) { return AddNode(ElementwiseOp("Softplus"), {x}); }
Output Softsign(const Input& x) { return AddNode(ElementwiseOp("Softsign"), {x}); }
Output Sigmoid(const Input& x) { return AddNode(ElementwiseOp("Sigmoid"), {x}); }
Output Tanh(const Input& x) { return AddNode(ElementwiseOp("Tanh"), {x}); }

Output AddN(const Inputs& terms) {
  return AddNode(ElementwiseOp("AddN"), terms.items(), {{"N", std::ssize(terms.items())}});
}

Output ClipByValue(const Input& x, const Input& low, const Input& high) {
  return AddNode(ElementwiseOp("ClipByValue"), {x, low, high});
}

Output BiasAdd(const Input& x, const Input& bias, const BiasAddOptions& options) {
  return AddNode(ElementwiseOp("BiasAdd"), {x, bias},
                 {{"data_format", std::string(NameOf(options.format))}});
}

Output LeakyRelu(const Input& x, const LeakyReluOptions& options) {
  return AddNode(ElementwiseOp("LeakyRelu"), {x}, {{"alpha", options.alpha}});
}

Output Bitcast(const Input& x, DType dtype) {
  return AddNode(ElementwiseOp("Bitcast"), {x}, {{"type", dtype}});
}

Output Cast(const Input& x, DType dtype, const CastOptions& options) {
  return AddNode(ElementwiseOp("Cast"), {x}, {{"DstT", dtype}, {"Truncate", options.truncate}});
}

}  // namespace weir
