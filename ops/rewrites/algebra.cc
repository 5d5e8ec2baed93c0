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

bool NearlyEqual(double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); }

}  // namespace weir
