// Reading arithmetic in a graph whatever the order in which it was written.

#ifndef WEIR_OPS_REWRITES_ALGEBRA_H_
#define WEIR_OPS_REWRITES_ALGEBRA_H_

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "weir/graph/rewrite.h"

namespace weir {

// Input `position` of an elementwise op with two, if it is a constant of one finite number that
// adds no axis to the other.
std::optional<double> NumberIn(const Node& node, int position);

// other + number, or the other way round.
struct Shifted {
  Value other;
  double number;
};
std::optional<Shifted> AsShifted(const Node& node);

// scale * factors[0] * factors[1] * ... / divisors[0] / divisors[1] / ...
struct Monomial {
  double scale = 1;
  std::vector<Value> factors;
  std::vector<Value> divisors;
};

// The first output of `node`, expanded through the Mul, RealDiv and Neg that only it reads.
Monomial AsMonomial(const Node& node, const Uses& uses);

// Likewise, but a value that others read too is left whole.
Monomial AsMonomial(Value value, const Uses& uses);

using Cubic = std::array<double, 4>;  // The coefficients, from the constant up.

// Whether `value` is op(wanted(x)), and nothing else reads it.
bool Applies(Value value, std::string_view op, const Cubic& wanted, Value x, const Uses& uses);

// Whether two coefficients differ by no more than writing them as float32 explains.
bool NearlyEqual(double a, double b);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_ALGEBRA_H_
