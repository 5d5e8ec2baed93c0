#include "weir/ops/rewrites/algebra.h"

#include <algorithm>
#include <cmath>

#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

// Deeper than any formula that a rule looks for. It keeps the work linear in a long chain.
constexpr int kDeepest = 4;

void Expand(Value value, bool divides, int depth, const Uses& uses, Monomial& monomial) {
  const Node& node = *value.node;
  const bool opens = depth == 0 || (depth <= kDeepest && uses.Count(value) == 1);
  if (!opens || (!node.Is("Mul") && !node.Is("RealDiv") && !node.Is("Neg"))) {
    return (divides ? monomial.divisors : monomial.factors).push_back(value);
  }
  if (node.Is("Neg")) monomial.scale = -monomial.scale;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const bool below = divides != (node.Is("RealDiv") && i == 1);
    const std::optional<double> number = node.Is("Neg") ? std::nullopt : NumberIn(node, i);
    if (number && *number != 0) {
      monomial.scale *= below ? 1 / *number : *number;
    } else {
      Expand(node.inputs[i], below, depth + 1, uses, monomial);
    }
  }
}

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
std::optional<Cubic> AsCubic(Value value, Value x, int depth) {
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

}  // namespace

std::optional<double> NumberIn(const Node& node, int position) {
  const Value value = node.inputs[position];
  if (value.shape().num_elements() != 1) return std::nullopt;
  if (value.shape().rank() > std::max(node.inputs[1 - position].shape().rank(), 0)) {
    return std::nullopt;
  }
  const std::optional<std::vector<double>> numbers = RealsOf(value);
  if (!numbers || !std::isfinite(numbers->front())) return std::nullopt;
  return numbers->front();
}

std::optional<Shifted> AsShifted(const Node& node) {
  if (!node.Is("AddV2")) return std::nullopt;
  for (const int side : {0, 1}) {
    if (const std::optional<double> number = NumberIn(node, side)) {
      return Shifted{node.inputs[1 - side], *number};
    }
  }
  return std::nullopt;
}

Monomial AsMonomial(const Node& node, const Uses& uses) {
  Monomial monomial;
  Expand({&node}, /*divides=*/false, /*depth=*/0, uses, monomial);
  return monomial;
}

Monomial AsMonomial(Value value, const Uses& uses) {
  Monomial monomial;
  Expand(value, /*divides=*/false, /*depth=*/1, uses, monomial);
  return monomial;
}

bool Applies(Value value, std::string_view op, const Cubic& wanted, Value x, const Uses& uses) {
  constexpr int kMostLevels = 6;
  const Node* node = uses.Sole(value, op);
  const std::optional<Cubic> found = node ? AsCubic(node->inputs[0], x, kMostLevels) : std::nullopt;
  // A model in 16-bit floats has had to round its coefficients to those.
  const bool in_halves = found && node->source != nullptr && !node->source->outputs.empty() &&
                         kHalves.contains(node->source->outputs[0].dtype);
  const double rounding = !in_halves                                   ? 0
                          : node->source->outputs[0].dtype == kFloat16 ? 0x1p-10
                                                                       : 0x1p-7;
  return found && std::ranges::equal(*found, wanted, [&](double a, double b) {
           return NearlyEqual(a, b) || std::abs(a - b) <= rounding * std::abs(b);
         });
}

bool NearlyEqual(double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); }

}  // namespace weir
