// The bare normalisation is recognised first. It then takes in the scale and the offset after it.

#include "weir/ops/elementwise.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/algebra.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/recognise/rules.h"

namespace weir {
namespace {

// What `value` is the mean of, along the last axis, which it keeps.
std::optional<Value> Averaged(Value value) {
  const Node& mean = *value.node;
  if (!mean.Is("Mean") || !mean.params.as<ReduceOptions>().keep_dims) return std::nullopt;
  const std::optional<std::vector<int64_t>> axes = IntegersOf(mean.inputs[1]);
  const int rank = mean.inputs[0].shape().rank();
  const bool last =
      axes == std::vector<int64_t>{-1} || (rank > 0 && axes == std::vector<int64_t>{rank - 1});
  return last ? std::optional(mean.inputs[0]) : std::nullopt;
}

// x, if `value` is x - Mean(x).
std::optional<Value> Uncentred(Value value) {
  const Node& node = *value.node;
  if (!node.Is("Sub") || Averaged(node.inputs[1]) != node.inputs[0]) return std::nullopt;
  return node.inputs[0];
}

// What `value` is the square of.
std::optional<Value> Squared(Value value) {
  const Node& node = *value.node;
  const bool squares = node.Is("Square") || (node.Is("Mul") && node.inputs[0] == node.inputs[1]);
  return squares ? std::optional(node.inputs[0]) : std::nullopt;
}

// The d in Mean(d^2).
std::optional<Value> DeviationIn(Value mean_square) {
  const std::optional<Value> squares = Averaged(mean_square);
  return squares ? Squared(*squares) : std::nullopt;
}

// The d in Maximum(Mean(d^2) - Mean(d)^2, 0), as Keras has it, if d is centred. All that is taken
// off is then a rounding error.
std::optional<Value> DeviationInCorrected(Value variance) {
  const Node& bound = *variance.node;
  if (!bound.Is("Maximum") || NumberIn(bound, 1) != 0) return std::nullopt;
  const Node& difference = *bound.inputs[0].node;
  if (!difference.Is("Sub")) return std::nullopt;
  const std::optional<Value> deviation = DeviationIn(difference.inputs[0]);
  const std::optional<Value> drift = Squared(difference.inputs[1]);
  const bool corrects =
      deviation && drift && Uncentred(*deviation) && Averaged(*drift) == deviation;
  return corrects ? deviation : std::nullopt;
}

// op(Mean(deviation^2) + epsilon), where op is Sqrt or Rsqrt.
struct Spread {
  Value deviation;
  float epsilon;
};

std::optional<Spread> AsSpread(Value value, std::string_view op, const Uses& uses) {
  if (!value.node->Is(op)) return std::nullopt;
  const Value radicand = value.node->inputs[0];
  const std::optional<Shifted> sum = AsShifted(*radicand.node);
  if (!sum || uses.Count(radicand) != 1 || uses.Count(sum->other) != 1) return std::nullopt;
  std::optional<Value> deviation = DeviationIn(sum->other);
  if (!deviation) deviation = DeviationInCorrected(sum->other);
  if (!deviation) return std::nullopt;
  return Spread{*deviation, static_cast<float>(sum->number)};
}

// Whether `value` has an element for each position along the last axis of `x`, and adds no axis.
bool IsRowOf(Value value, Value x) {
  const Shape& shape = value.shape();
  const int rank = x.shape().rank();
  if (!shape.known() || shape.rank() < 1 || shape.rank() > rank) return false;
  const int64_t columns = x.shape()[rank - 1];
  return shape.sizes().back() == columns && shape.num_elements() == columns;
}

Output AsRow(Value value) { return Reshape(value.output(), {-1}); }

// deviation / Sqrt(...), or deviation * Rsqrt(...), in which a scale may come before either.
Edit MatchQuotient(const Node& node, const Uses& uses) {
  auto [scale, factors, divisors] = AsMonomial(node, uses);
  if (scale != 1 || divisors.size() > 1) return {};
  const bool divides = !divisors.empty();
  for (const Value root : divides ? divisors : factors) {
    const std::optional<Spread> spread = AsSpread(root, divides ? "Sqrt" : "Rsqrt", uses);
    if (!spread || uses.Count(root) != 1) continue;
    const size_t deviations = std::erase(factors, spread->deviation);
    std::erase(factors, root);
    const std::optional<Value> x = Uncentred(spread->deviation);
    if (deviations != 1 || factors.size() > 1) return {};
    std::vector<Input> inputs = {x.value_or(spread->deviation).output()};
    if (!factors.empty()) {
      if (!IsRowOf(factors[0], spread->deviation)) return {};
      inputs.emplace_back(AsRow(factors[0]));
    }
    return {LayerNorm(inputs, {spread->epsilon, /*centred=*/x.has_value()})};
  }
  return {};
}

// The other factor, if `value` is `sign` times a product of two, of which one is `factor`.
std::optional<Value> Cofactor(Value value, double sign, Value factor, const Uses& uses) {
  const auto [scale, factors, divisors] = AsMonomial(value, uses);
  if (scale != sign || factors.size() != 2 || !divisors.empty()) return std::nullopt;
  if (factors[0] != factor && factors[1] != factor) return std::nullopt;
  return factors[factors[0] == factor ? 1 : 0];
}

// x * factor + (offset - Mean(x) * factor), where factor = Rsqrt(...) * scale, as Keras has it.
Edit MatchDistributed(const Node& scaled, const Node& shift, int side, const Uses& uses) {
  const Value x = scaled.inputs[side], factor = scaled.inputs[1 - side];
  if (!factor.node->Is("Mul") || uses.Count(factor) != 2) return {};
  for (const int root : {0, 1}) {
    const std::optional<Spread> spread = AsSpread(factor.node->inputs[root], "Rsqrt", uses);
    const Value scale = factor.node->inputs[1 - root];
    if (!spread || Uncentred(spread->deviation) != x || !IsRowOf(scale, x)) continue;
    for (const int term : {0, 1}) {
      const bool subtracts = shift.Is("Sub");
      const Value offset = shift.inputs[1 - term];
      const std::optional<Value> mean =
          Cofactor(shift.inputs[term], subtracts ? 1 : -1, factor, uses);
      if (!mean || Averaged(*mean) != x || !IsRowOf(offset, x) || (subtracts && term == 0))
        continue;
      return {LayerNorm({x.output(), AsRow(scale), AsRow(offset)}, {spread->epsilon})};
    }
  }
  return {};
}

Edit MatchSum(Value scaled, Value shift, const Uses& uses) {
  if (!uses.Sole(scaled, "Mul") || !(uses.Sole(shift, "Sub") || uses.Sole(shift, "AddV2")))
    return {};
  const Edit edit = MatchDistributed(*scaled.node, *shift.node, 0, uses);
  return edit.empty() ? MatchDistributed(*scaled.node, *shift.node, 1, uses) : edit;
}

// Takes a scale or an offset into a WeirLayerNorm that has only the inputs before it.
Edit TakeIn(const Node& node, Value normalised, Value row, const Uses& uses) {
  const Node* norm = uses.Sole(normalised, "WeirLayerNorm");
  if (!norm || norm->inputs.size() != (node.Is("Mul") ? 1 : 2) || !IsRowOf(row, normalised)) {
    return {};
  }
  std::vector<Input> inputs = InputsOf(*norm);
  inputs.emplace_back(AsRow(row));
  return {LayerNorm(inputs, norm->params.as<LayerNormParams>())};
}

}  // namespace

Edit RecogniseLayerNorm(const Node& node, const Uses& uses) {
  const bool adds = node.Is("AddV2");
  if (!adds && !node.Is("Mul") && !node.Is("RealDiv")) return {};
  if (node.outputs[0].dtype != kFloat32) return {};
  Edit edit = adds ? Edit() : MatchQuotient(node, uses);
  for (int side = 0; side < 2 && edit.empty() && !node.Is("RealDiv"); ++side) {
    const Value one = node.inputs[side], other = node.inputs[1 - side];
    edit = TakeIn(node, one, other, uses);
    if (edit.empty() && adds) edit = MatchSum(one, other, uses);
  }
  return edit;
}

}  // namespace weir
