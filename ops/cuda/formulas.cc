#include "weir/ops/cuda/formulas.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "weir/ops/cuda/launch.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/params.h"

namespace weir::cuda {
namespace {

using enum Narrowing::Kind;

constexpr Formula kFormulas[] = {
    {"Abs", "Abs($0)", kPasses},
    {"Acos", "acos($0)"},
    {"Acosh", "acosh($0)"},
    {"AddN", "", kPasses},
    {"AddV2", "Plus($0, $1)", kPasses},
    {"Asin", "asin($0)"},
    {"Asinh", "asinh($0)"},
    {"Atan", "atan($0)"},
    {"Atan2", "atan2($0, $1)"},
    {"Atanh", "atanh($0)"},
    {"BiasAdd", "Plus($0, $1)", kPasses},
    {"BitwiseAnd", "$0 & $1"},
    {"BitwiseOr", "$0 | $1"},
    {"BitwiseXor", "$0 ^ $1"},
    {"Cast", "", kPasses},
    {"Ceil", "ceil($0)"},
    {"Cos", "cos($0)"},
    {"Cosh", "cosh($0)"},
    {"DivNoNan", "$1 == 0 ? 0 : $0 / $1"},
    {"Elu", "Elu($0)", kPasses},
    {"Equal", "$0 == $1"},
    {"Erf", "erf($0)"},
    {"Erfc", "erfc($0)"},
    {"Lgamma", "lgamma($0)"},
    {"Exp", "exp($0)"},
    {"Expm1", "expm1($0)"},
    {"Floor", "floor($0)"},
    {"FloorDiv", "FloorDiv($0, AsDivisor(p, $1))", kAccepts, /*checks_integers=*/true},
    {"FloorMod", "FloorMod($0, AsDivisor(p, $1))", kAccepts, /*checks_integers=*/true},
    {"LeakyRelu", "", kPasses},
    {"LeftShift", "LeftShift($0, $1)"},
    {"Less", "$0 < $1"},
    {"LessEqual", "$0 <= $1"},
    {"Log", "log($0)"},
    {"Log1p", "log1p($0)"},
    {"LogicalAnd", "$0 && $1"},
    {"LogicalOr", "$0 || $1"},
    {"Maximum", "Maximum($0, $1)", kPasses},
    {"Minimum", "Minimum($0, $1)", kPasses},
    {"Mul", "Times($0, $1)", kPasses},
    {"MulNoNan", "$1 == 0 ? 0 : Times($0, $1)"},
    {"Neg", "Negated($0)", kPasses},
    {"NotEqual", "$0 != $1"},
    {"Pow", "Power($0, AsExponent(p, $1))", kAccepts, /*checks_integers=*/true},
    {"RealDiv", "$0 / $1"},
    {"Relu", "Relu($0)", kPasses},
    {"Relu6", "Relu6($0)", kPasses},
    {"ReluGrad", "$1 > 0 ? $0 : 0", kPasses},
    {"RightShift", "$0 >> ShiftOf($1)"},
    {"Round", "rint($0)"},
    {"Rsqrt", "1 / sqrt($0)"},
    {"Select", "$0 ? $1 : $2", kPasses},
    {"SelectV2", "$0 ? $1 : $2", kPasses},
    {"Selu", "Selu($0)", kPasses},
    {"Sigmoid", "Sigmoid($0)", kPasses},
    {"SigmoidGrad", "$1 * $0 * (1 - $0)", kPasses},
    {"Sign", "$0 > 0 ? 1 : $0 < 0 ? -1 : $0"},
    {"Sin", "sin($0)"},
    {"Sinh", "sinh($0)"},
    {"Softplus", "Softplus($0)", kPasses},
    {"Sqrt", "sqrt($0)"},
    {"Square", "Times($0, $0)"},
    {"Sub", "Minus($0, $1)", kPasses},
    {"Tan", "tan($0)"},
    {"Tanh", "tanh($0)", kPasses},
    {"TanhGrad", "$1 * (1 - $0 * $0)", kPasses},
    {"TruncateDiv", "TruncateDiv($0, AsDivisor(p, $1))", kAccepts, /*checks_integers=*/true},
    {"TruncateMod", "TruncateMod($0, AsDivisor(p, $1))", kAccepts, /*checks_integers=*/true},
    {"WeirGelu", "Gelu($0)", kPasses},
    {"WeirGeluTanh", "GeluTanh($0)", kPasses},
    {"Xdivy", "$0 == 0 ? 0 : $0 / $1"},
    {"Xlogy", "$0 == 0 ? 0 : Times($0, log($1))"},
    {"_GeluGrad", "$0 * GeluSlope($1)", kPasses},
    {"_GeluTanhGrad", "$0 * GeluTanhSlope($1)", kPasses},
    {"_HardSwish", "HardSwish($0)", kPasses},
    {"_Saturate", "Saturate($0)", kPasses},
    {"_Swish", "Times($0, Sigmoid($0))", kPasses},
};

// The digits that a truncating cast keeps. TensorFlow rounds every other pair, whatever it is
// asked.
int TruncatedDigits(DType from, DType to) {
  if (from == kFloat64 && to == kFloat32) return 24;
  if ((from == kFloat64 || from == kFloat32) && to == kFloat16) return 11;
  return from == kFloat32 && to == kBFloat16 ? 8 : 0;
}

std::string SpellCast(DType from, const CastParams& cast, std::string term) {
  if (const int digits = TruncatedDigits(from, cast.dtype); cast.truncate && digits != 0) {
    term = absl::Substitute("Truncated<$0>($1)", digits, term);
  }
  return absl::Substitute("Convert<$0>($1)", TypeOf(cast.dtype), term);
}

}  // namespace

std::span<const Formula> Formulas() { return kFormulas; }

const Formula* FormulaOf(const Operation& operation) {
  const Formula* found = std::ranges::find(kFormulas, operation.op, &Formula::op);
  // These two may be told to give one bool for shapes that do not broadcast.
  const bool lenient =
      (operation.op == "Equal" || operation.op == "NotEqual") && !operation.params.as<bool>();
  return found == std::end(kFormulas) || lenient ? nullptr : found;
}

std::string Spell(const Problem& problem, const Operation& operation,
                  std::span<const std::string> terms) {
  if (operation.op == "Cast") {
    return SpellCast(problem.operands[operation.inputs[0]].dtype, operation.params.as<CastParams>(),
                     terms[0]);
  }
  if (operation.op == "LeakyRelu") {
    return absl::Substitute("LeakyRelu($0, $1)", terms[0],
                            Literal(operation.params.as<LeakyReluOptions>().alpha));
  }
  if (operation.op == "AddN") {
    std::string sum = terms[0];
    for (const std::string& term : terms.subspan(1))
      sum = absl::Substitute("Plus($0, $1)", sum, term);
    return sum;
  }
  return absl::StrReplaceAll(
      FormulaOf(operation)->value,
      {{"$0", terms[0]}, {"$1", terms[terms.size() > 1 ? 1 : 0]}, {"$2", terms.back()}});
}

std::string Literal(float value) {
  return absl::Substitute("__uint_as_float($0U)", std::bit_cast<uint32_t>(value));
}

}  // namespace weir::cuda
