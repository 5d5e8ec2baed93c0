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

constexpr OpDef kOps[] = {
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
    Unary("Log", kFloats, WEIR_GRADIENT(dy / x)),
    Unary("Log1p", kFloats, WEIR_GRADIENT(dy / (1 + x))),
    Unary("Sin", kFloats, WEIR_GRADIENT(Cos(x) * dy)),
    Unary("Sinh", kFloats, WEIR_GRADIENT(Cosh(x) * dy)),
    Unary("Tan", kFloats, WEIR_GRADIENT((1 + Square(y)) * dy)),
    Unary("Reciprocal", kFloats, WEIR_GRADIENT(ReciprocalGrad(y, dy)), From<OneOver>),
    Unary("Rint", kFloats, ZeroGradient, From<Round>),
    Unary("Round", kNumbers, ZeroGradient, LowerRoundOfIntegers),
    Unary("Sign", kSignedNumbers, ZeroGradient),
    Binary("Atan2", kFloats,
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

consteval const OpDef& Op(std::string_view name) { return OpNamed(kOps, name); }

}  // namespace

std::span<const OpDef> MathOps() { return kOps; }

Output Acos(const Input& x) { return AddNode(Op("Acos"), {x}); }
Output Acosh(const Input& x) { return AddNode(Op("Acosh"), {x}); }
Output Asin(const Input& x) { return AddNode(Op("Asin"), {x}); }
Output Asinh(const Input& x) { return AddNode(Op("Asinh"), {x}); }
Output Atan(const Input& x) { return AddNode(Op("Atan"), {x}); }
Output Atanh(const Input& x) { return AddNode(Op("Atanh"), {x}); }
Output Cos(const Input& x) { return AddNode(Op("Cos"), {x}); }
Output Cosh(const Input& x) { return AddNode(Op("Cosh"), {x}); }
Output Sin(const Input& x) { return AddNode(Op("Sin"), {x}); }
Output Sinh(const Input& x) { return AddNode(Op("Sinh"), {x}); }
Output Tan(const Input& x) { return AddNode(Op("Tan"), {x}); }
Output Erf(const Input& x) { return AddNode(Op("Erf"), {x}); }
Output Erfc(const Input& x) { return AddNode(Op("Erfc"), {x}); }
Output Expm1(const Input& x) { return AddNode(Op("Expm1"), {x}); }
Output Log(const Input& x) { return AddNode(Op("Log"), {x}); }
Output Log1p(const Input& x) { return AddNode(Op("Log1p"), {x}); }
Output Ceil(const Input& x) { return AddNode(Op("Ceil"), {x}); }
Output Floor(const Input& x) { return AddNode(Op("Floor"), {x}); }
Output Reciprocal(const Input& x) { return AddNode(Op("Reciprocal"), {x}); }
Output Round(const Input& x) { return AddNode(Op("Round"), {x}); }
Output Sign(const Input& x) { return AddNode(Op("Sign"), {x}); }

Output Atan2(const Input& y, const Input& x) { return AddNode(Op("Atan2"), {y, x}); }
Output FloorDiv(const Input& a, const Input& b) { return AddNode(Op("FloorDiv"), {a, b}); }
Output FloorMod(const Input& a, const Input& b) { return AddNode(Op("FloorMod"), {a, b}); }
Output TruncateDiv(const Input& a, const Input& b) { return AddNode(Op("TruncateDiv"), {a, b}); }
Output TruncateMod(const Input& a, const Input& b) { return AddNode(Op("TruncateMod"), {a, b}); }
Output Div(const Input& a, const Input& b) { return AddNode(Op("Div"), {a, b}); }
Output DivNoNan(const Input& a, const Input& b) { return AddNode(Op("DivNoNan"), {a, b}); }
Output MulNoNan(const Input& a, const Input& b) { return AddNode(Op("MulNoNan"), {a, b}); }
Output Xdivy(const Input& a, const Input& b) { return AddNode(Op("Xdivy"), {a, b}); }
Output Xlogy(const Input& a, const Input& b) { return AddNode(Op("Xlogy"), {a, b}); }

Output Pow(const Input& base, const Input& exponent) {
  return AddNode(Op("Pow"), {base, exponent});
}

}  // namespace weir
