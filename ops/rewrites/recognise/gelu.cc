#include <numbers>

#include "weir/ops/math.h"
#include "weir/ops/rewrites/algebra.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {
namespace {

// GELU, if scale * x * gate is that.
Edit Match(double scale, Value x, Value gate, const Uses& uses) {
  constexpr double kErfSlope = 1 / std::numbers::sqrt2;
  constexpr double kTanhSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (NearlyEqual(scale, 0.5) && Applies(gate, "Erfc", {0, -kErfSlope}, x, uses)) {
    return {Gelu(x.output())};
  }
  const std::optional<Shifted> sum = uses.Count(gate) == 1 ? AsShifted(*gate.node) : std::nullopt;
  if (!sum || !NearlyEqual(scale * sum->number, 0.5)) return {};
  const Monomial curve = AsMonomial(sum->other, uses);
  if (curve.factors.size() != 1 || !curve.divisors.empty() || curve.scale != sum->number) return {};
  const bool exact = Applies(curve.factors[0], "Erf", {0, kErfSlope}, x, uses);
  const Cubic inner = {0, kTanhSlope, 0, kTanhSlope * GeluOptions::kCubic};
  if (!exact && !Applies(curve.factors[0], "Tanh", inner, x, uses)) return {};
  return {Gelu(x.output(), {.approximate = !exact})};
}

}  // namespace

Edit RecogniseGelu(const Node& node, const Uses& uses) {
  if ((!node.Is("Mul") && !node.Is("RealDiv")) || node.outputs[0].dtype != kFloat32) return {};
  const auto [scale, factors, divisors] = AsMonomial(node, uses);
  if (factors.size() != 2 || !divisors.empty()) return {};
  const Edit edit = Match(scale, factors[0], factors[1], uses);
  return edit.empty() ? Match(scale, factors[1], factors[0], uses) : edit;
}

}  // namespace weir
