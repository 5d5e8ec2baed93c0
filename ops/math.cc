#include "weir/ops/math.h"

#include <numbers>

#include "weir/graph/builder.h"
#include "weir/ops/activation_grads.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/families.h"
#include "weir/ops/logic.h"

namespace weir {
namespace {

Output OneOver(const Output& x) { return 1 / x; }

Output DivideByDType(const Output& a, const Output& b) {
  return kIntegers.contains(a.dtype()) ? TruncateDiv(a, b) : RealDiv(a, b);
}

std::vector<Output> LowerRoundOfIntegers(const Node& node) {
  if (!kIntegers.contains(node.inputs[0].dtype())) return {};
  return {node.input(0)};
}

Output ErfSlope(const Output& x) { return Exp(-Square(x)) * (2 * std::numbers::inv_sqrtpi); }

// a^0 is flat at 0 too, where the formula alone would give 0 * infinity.
Output PowerSlope(const Output& a, const Output& b) {
  return Pow(Select(LogicalAnd(Equal(a, 0), Equal(b, 0)), 1, a), b - 1) * b;
}

// The logarithm of x where it is `needed`, and zero elsewhere, with no NaN for a derivative to
// meet.
Output LogWhere(const Output& needed, const Output& x) { return Log(Select(needed, x, 1)); }

Output GeluOf(const Output& x) { return x * (Erf(x / std::numbers::sqrt2) + 1) * 0.5; }

constexpr double kGeluSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

Output GeluTangent(const Output& x) {
  return Tanh((x + Square(x) * x * GeluOptions::kCubic) * kGeluSlope);
}

Output GeluByTanh(const Output& x) { return x * (GeluTangent(x) + 1) * 0.5; }

Output GeluGradOf(const Output& dy, const Output& x) {
  return (Exp(Square(x) * -0.5) * x * kGeluSlope + Erf(x / std::numbers::sqrt2) + 1) * 0.5 * dy;
}

Output GeluGradByTanh(const Output& dy, const Output& x) {
  const Output t = GeluTangent(x), inner = (Square(x) * (3 * GeluOptions::kCubic) + 1) * kGeluSlope;
  return ((1 - Square(t)) * inner * x + t + 1) * 0.5 * dy;
}

// Its pieces would each be a pass over the widest values of a transformer.
template <Output (*kFormula)(const Output&, const Output&)>
constexpr OpDef GeluGrad(std::string_view name) {
  OpDef op = Elementwise(name, {"dy: T, x: T -> dx: T", kFloats}, InferWithShape<CommonShape>,
                         ThroughDecomposition);
  op.decompose = RoundingOnce<From<kFormula>>;
  return op;
}

constexpr OpDef kGeluGrad = GeluGrad<GeluGradOf>("_GeluGrad");
constexpr OpDef kGeluTanhGrad = GeluGrad<GeluGradByTanh>("_GeluTanhGrad");

constexpr OpDef kMathOps[] = {
    Decomposable<GeluOf>("WeirGelu", WEIR_GRADIENT(AddNode(kGeluGrad, {dy, x}))),
    Decomposable<GeluByTanh>("WeirGeluTanh", WEIR_GRADIENT(AddNode(kGeluTanhGrad, {dy, x}))),
    Unary("Acos", kFloats, WEIR_GRADIENT(-Rsqrt(1 - Square(x)) * dy)),
    Unary("Acosh", kFloats, WEIR_GRADIENT(dy / Sinh(y))),
    Unary("Asin", kFloats, WEIR_GRADIENT(Rsqrt(1 - Square(x)) * dy)),
    Unary("Asinh", kFloats, WEIR_GRADIENT(dy / Cosh(y))),
    Unary("Atan", kFloats, WEIR_GRADIENT(dy / (1 + Square(x)))),
    Unary("Atanh", kFloats, WEIR_GRADIENT(dy / (1 - Square(x)))),
    Unary("Ceil", kFloats, ZeroGradient),
    Unary("Cos", kFloats, WEIR_GRADIENT(-Sin(x) * dy)),
    Unary("Cosh", kFloats, WEIR_GRADIENT(Sinh(x) * dy)),
    Unary("Erf", kFloats, WEIR_GRADIENT(ErfSlope(x) * dy)),
    Unary("Erfc", kFloats, WEIR_GRADIENT(-ErfSlope(x) * dy)),
    Unary("Expm1", kFloats, WEIR_GRADIENT(Exp(x) * dy)),
    Unary("Floor", kFloats, ZeroGradient),
    {.name = "Lgamma",
     .schema = {"x: T -> y: T", kFloats},
     .infer = InferLikeInput,
     .traits = {.elementwise = true},
     .no_gradient = "Weir has no digamma function"},
    Unary("Log", kFloats, WEIR_GRADIENT(dy / x)),
    Unary("Log1p", kFloats, WEIR_GRADIENT(dy / (1 + x))),
    Unary("Sin", kFloats, WEIR_GRADIENT(Cos(x) * dy)),
    Unary("Sinh", kFloats, WEIR_GRADIENT(Cosh(x) * dy)),
    Unary("Tan", kFloats, WEIR_GRADIENT((1 + Square(y)) * dy)),
    Unary("Reciprocal", kFloats, WEIR_GRADIENT(ReciprocalGrad(y, dy)), From<OneOver>),
    Unary("Rint", kFloats, ZeroGradient, From<Round>),
    Unary("Round", kNumbers, ZeroGradient, LowerRoundOfIntegers),
    Unary("Sign", kSignedNumbers, ZeroGradient),
    Elementwise("Atan2", {"y: T, x: T -> z: T", kFloats}, InferWithShape<BroadcastShape>,
                WEIR_GRADIENTS(dy* b / (Square(a) + Square(b)), -dy* a / (Square(a) + Square(b)))),
    Binary("Div", kNumbers, ThroughLowering, From<DivideByDType>),
    Binary("DivNoNan", kFloats, WEIR_GRADIENTS(DivNoNan(dy, b), -DivNoNan(dy* y, b))),
    Binary("FloorDiv", kNumbers, ZeroGradient),
    Binary("FloorMod", kNumbers, WEIR_GRADIENTS(dy, -FloorDiv(a, b) * dy)),
    Binary("Mod", kNumbers, ThroughLowering, From<TruncateMod>),
    Binary("MulNoNan", kFloats, WEIR_GRADIENTS(MulNoNan(dy, b), MulNoNan(a, dy))),
    Binary("Pow", kSignedNumbers,
           WEIR_GRADIENTS(PowerSlope(a, b) * dy, LogWhere(Greater(a, 0), a) * y * dy)),
    Binary("TruncateDiv", kNumbers, ZeroGradient),
    Binary("TruncateMod", kNumbers, WEIR_GRADIENTS(dy, -TruncateDiv(a, b) * dy)),
    Binary("Xdivy", kFloats, WEIR_GRADIENTS(DivNoNan(dy, b), -Xdivy(y, b) * dy)),
    Binary("Xlogy", kFloats,
           WEIR_GRADIENTS(LogWhere(LogicalOr(NotEqual(a, 0), Greater(b, 0)), b) * dy,
                          Xdivy(a, b) * dy)),
};

consteval const OpDef& MathOp(std::string_view name) { return OpNamed(kMathOps, name); }

}  // namespace

std::span<const OpDef> MathOps() { return kMathOps; }

Output Acos(const Input& x) { return AddNode(MathOp("Acos"), {x}); }
Output Acosh(const Input& x) { return AddNode(MathOp("Acosh"), {x}); }
Output Asin(const Input& x) { return AddNode(MathOp("Asin"), {x}); }
Output Asinh(const Input& x) { return AddNode(MathOp("Asinh"), {x}); }
Output Atan(const Input& x) { return AddNode(MathOp("Atan"), {x}); }
Output Atanh(const Input& x) { return AddNode(MathOp("Atanh"), {x}); }
Output Cos(const Input& x) { return AddNode(MathOp("Cos"), {x}); }
Output Cosh(const Input& x) { return AddNode(MathOp("Cosh"), {x}); }
Output Sin(const Input& x) { return AddNode(MathOp("Sin"), {x}); }
Output Sinh(const Input& x) { return AddNode(MathOp("Sinh"), {x}); }
Output Tan(const Input& x) { return AddNode(MathOp("Tan"), {x}); }
Output Erf(const Input& x) { return AddNode(MathOp("Erf"), {x}); }
Output Erfc(const Input& x) { return AddNode(MathOp("Erfc"), {x}); }
Output Expm1(const Input& x) { return AddNode(MathOp("Expm1"), {x}); }
Output Log(const Input& x) { return AddNode(MathOp("Log"), {x}); }
Output Log1p(const Input& x) { return AddNode(MathOp("Log1p"), {x}); }
Output Ceil(const Input& x) { return AddNode(MathOp("Ceil"), {x}); }
Output Floor(const Input& x) { return AddNode(MathOp("Floor"), {x}); }
Output Reciprocal(const Input& x) { return AddNode(MathOp("Reciprocal"), {x}); }
Output Round(const Input& x) { return AddNode(MathOp("Round"), {x}); }
Output Sign(const Input& x) { return AddNode(MathOp("Sign"), {x}); }

Output Atan2(const Input& y, const Input& x) { return AddNode(MathOp("Atan2"), {y, x}); }
Output FloorDiv(const Input& a, const Input& b) { return AddNode(MathOp("FloorDiv"), {a, b}); }
Output FloorMod(const Input& a, const Input& b) { return AddNode(MathOp("FloorMod"), {a, b}); }
Output TruncateDiv(const Input& a, const Input& b) {
  return AddNode(MathOp("TruncateDiv"), {a, b});
}
Output TruncateMod(const Input& a, const Input& b) {
  return AddNode(MathOp("TruncateMod"), {a, b});
}
Output Div(const Input& a, const Input& b) { return AddNode(MathOp("Div"), {a, b}); }
Output DivNoNan(const Input& a, const Input& b) { return AddNode(MathOp("DivNoNan"), {a, b}); }
Output MulNoNan(const Input& a, const Input& b) { return AddNode(MathOp("MulNoNan"), {a, b}); }
Output Xdivy(const Input& a, const Input& b) { return AddNode(MathOp("Xdivy"), {a, b}); }
Output Xlogy(const Input& a, const Input& b) { return AddNode(MathOp("Xlogy"), {a, b}); }

Output Pow(const Input& base, const Input& exponent) {
  return AddNode(MathOp("Pow"), {base, exponent});
}

Output Gelu(const Input& x, const GeluOptions& options) {
  return AddNode(
      options.approximate ? OpNamed(kMathOps, "WeirGeluTanh") : OpNamed(kMathOps, "WeirGelu"), {x});
}

}  // namespace weir
