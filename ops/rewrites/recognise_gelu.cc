#include <algorithm>
#include <array>
#include <numbers>

#include "weir/ops/rewrites/algebra.h"
#include "weir/ops/rewrites/rewrites.h"
#include "weir/ops/transformer.h"

namespace weir {
namespace {

using Cubic = std::array<double, 4>;  // The coefficients, from the constant up.

std::optional<Cubic> Times(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] * b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

// `value` as a polynomial in `x`, if at most `depth` levels of arithmetic make it one.
std::optional<Cubic> AsCubic(Value value, Value x, int depth = 6) {
  if (value == x) return Cubic{0, 1};
  const Node& node = *value.node;
  const bool binary = node.Is("Mul") || node.Is("AddV2") || node.Is("RealDiv");
  if (depth == 0 || (!binary && !node.Is("Square") && !node.Is("Neg"))) return std::nullopt;
  const auto operand = [&](int i) {
    const std::optional<double> number = binary ? NumberIn(node, i) : std::nullopt;
    return number ? Cubic{*number} : AsCubic(node.inputs[i], x, depth - 1);
  };
  const std::optional<Cubic> a = operand(0);
  const std::optional<Cubic> b = binary ? operand(1) : node.Is("Neg") ? Cubic{-1} : a;
  if (!a || !b) return std::nullopt;
  if (node.Is("AddV2")) {
    Cubic sum;
    std::ranges::transform(*a, *b, sum.begin(), std::plus());
    return sum;
  }
  if (!node.Is("RealDiv")) return Times(*a, *b);
  return *b == Cubic{b->front()} && b->front() != 0 ? Times(*a, {1 / b->front()}) : std::nullopt;
}

// Whether `value` is op(wanted(x)), and nothing else reads it.
bool Applies(Value value, std::string_view op, const Cubic& wanted, Value x, const Uses& uses) {
  const Node* node = uses.Sole(value, op);
  const std::optional<Cubic> found = node ? AsCubic(node->inputs[0], x) : std::nullopt;
  return found && std::ranges::equal(*found, wanted, NearlyEqual);
}

// GELU, if scale * x * gate is that.
Edit Match(double scale, Value x, Value gate, const Uses& uses) {
  constexpr double kErfSlope = 1 / std::numbers::sqrt2;
  constexpr double kTanhSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (NearlyEqual(scale, 0.5) && Applies(gate, "Erfc", {0, -kErfSlope}, x, uses)) {
    return {Gelu(x.output(), /*approximate=*/false)};
  }
  const std::optional<Shifted> sum = uses.Count(gate) == 1 ? AsShifted(*gate.node) : std::nullopt;
  if (!sum || !NearlyEqual(scale * sum->number, 0.5)) return {};
  const Monomial curve = AsMonomial(sum->other, uses);
  if (curve.factors.size() != 1 || !curve.divisors.empty() || curve.scale != sum->number) return {};
  const bool exact = Applies(curve.factors[0], "Erf", {0, kErfSlope}, x, uses);
  const Cubic inner = {0, kTanhSlope, 0, kTanhSlope * kGeluCubic};
  if (!exact && !Applies(curve.factors[0], "Tanh", inner, x, uses)) return {};
  return {Gelu(x.output(), /*approximate=*/!exact)};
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
