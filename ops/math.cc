#include "weir/ops/math.h"

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/elementwise_rows.h"
#include "weir/ops/families.h"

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

constexpr OpDef kOps[] = {
    Unary("Acos", kFloats),
    Unary("Acosh", kFloats),
    Unary("Asin", kFloats),
    Unary("Asinh", kFloats),
    Unary("Atan", kFloats),
    Unary("Atanh", kFloats),
    Unary("Ceil", kFloats),
    Unary("Cos", kFloats),
    Unary("Cosh", kFloats),
    Unary("Erf", kFloats),
    Unary("Erfc", kFloats),
    Unary("Expm1", kFloats),
    Unary("Floor", kFloats),
    Unary("Log", kFloats),
    Unary("Log1p", kFloats),
    Unary("Sin", kFloats),
    Unary("Sinh", kFloats),
    Unary("Tan", kFloats),
    Unary("Reciprocal", kFloats, From<OneOver>),
    Unary("Rint", kFloats, From<Round>),
    Unary("Round", kNumbers, LowerRoundOfIntegers),
    Unary("Sign", kSignedNumbers),
    Binary("Atan2", kFloats),
    Binary("Div", kNumbers, From<DivideByDType>),
    Binary("DivNoNan", kFloats),
    Binary("FloorDiv", kNumbers),
    Binary("FloorMod", kNumbers),
    Binary("Mod", kNumbers, From<TruncateMod>),
    Binary("MulNoNan", kFloats),
    Binary("Pow", kSignedNumbers),
    Binary("TruncateDiv", kNumbers),
    Binary("TruncateMod", kNumbers),
    Binary("Xdivy", kFloats),
    Binary("Xlogy", kFloats),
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
