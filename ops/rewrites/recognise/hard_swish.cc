// The clamp is recognised first. It then takes in the product with its own argument.

#include "weir/graph/hints.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/activations.h"
#include "weir/ops/rewrites/algebra.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {
namespace {

// The operand of a Maximum that is not 0, or of a Minimum that is not 1, if the other is.
std::optional<Value> Bounded(const Node& node) {
  for (const int side : {0, 1}) {
    if (NumberIn(node, side) == (node.Is("Minimum") ? 1 : 0)) return node.inputs[1 - side];
  }
  return std::nullopt;
}

Edit MatchBounds(const Node& outer, const Uses& uses) {
  const std::optional<Value> between = Bounded(outer);
  if (!between) return {};
  const Node* inner = uses.Sole(*between, outer.Is("Minimum") ? "Maximum" : "Minimum");
  const std::optional<Value> x = inner ? Bounded(*inner) : std::nullopt;
  return x ? Edit{Saturate(x->output())} : Edit();
}

// Whether scale * x * gate is the hard swish of x.
bool IsHardSwish(double scale, Value x, Value gate, const Uses& uses) {
  return NearlyEqual(scale, 1)
             ? Applies(gate, "_Saturate", {0.5, 1.0 / 6}, x, uses)
             : NearlyEqual(scale, 1.0 / 6) && Applies(gate, "Relu6", {3, 1}, x, uses);
}

Edit MatchProduct(const Node& node, const Uses& uses) {
  if (node.attrs.contains(kKeepsTiesHint)) return {};  // A sixth is rounded.
  const auto [scale, factors, divisors] = AsMonomial(node, uses);
  if (!divisors.empty()) return {};
  if (factors.size() == 1 && NearlyEqual(scale, 1.0 / 6) && uses.Sole(factors[0], "Relu6")) {
    return {Saturate(factors[0].node->input(0) * scale)};
  }
  for (int side = 0; side < 2 && factors.size() == 2; ++side) {
    const Value x = factors[side];
    if (IsHardSwish(scale, x, factors[1 - side], uses)) return {HardSwish(x.output())};
  }
  return {};
}

}  // namespace

Edit RecogniseHardSwish(const Node& node, const Uses& uses) {
  const bool bounds = node.Is("Minimum") || node.Is("Maximum");
  if (!bounds && !node.Is("Mul") && !node.Is("RealDiv")) return {};
  if (node.outputs[0].dtype != kFloat32) return {};
  return bounds ? MatchBounds(node, uses) : MatchProduct(node, uses);
}

}  // namespace weir
