#include <algorithm>
#include <cmath>
#include <numeric>

#include "weir/ops/matmul.h"
#include "weir/ops/rewrites/algebra.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/rewrites.h"
#include "weir/ops/transformer.h"

namespace weir {
namespace {

using Axes = AttentionParams::Axes;

Axes InOrder(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// What `value` is a multiple of, which may be itself. The number goes into `scale`.
Value Unscaled(Value value, const Uses& uses, double& scale) {
  const Monomial monomial = AsMonomial(value, uses);
  if (monomial.factors.size() != 1 || !monomial.divisors.empty()) return value;
  scale *= monomial.scale;
  return monomial.factors[0];
}

// Factor `side` of a product as it is before any transposes, and with a `scale` any multiplying.
Value Source(const Node& product, int side, const Uses& uses, Axes& axes, double* scale) {
  const auto [transpose_a, transpose_b] = product.params.as<MatMulOptions>();
  Value value = product.inputs[side];
  axes = InOrder(value.shape().rank());
  if (side == 0 ? transpose_a : transpose_b) std::swap(axes.back(), axes[axes.size() - 2]);
  while (true) {
    if (scale != nullptr) value = Unscaled(value, uses, *scale);
    const std::optional<Axes> inner = PermutationOf(*value.node);
    if (!inner || uses.Count(value) != 1 || !value.node->inputs[0].shape().has_rank()) return value;
    axes = Permuted(*inner, axes);
    value = value.node->inputs[0];
  }
}

// `second` multiplies the softmax of `scores`, to which `mask` was added, by the values.
Edit Match(const Node& second, Value scores, std::optional<Value> mask, const Uses& uses) {
  double scale = 1;
  const Node* first = uses.Sole(Unscaled(scores, uses, scale), "BatchMatMulV2");
  const int rank = second.inputs[1].shape().rank();
  const auto has_rank = [&](const Value& factor) { return factor.shape().rank() == rank; };
  if (first == nullptr || rank == kAny || !std::ranges::all_of(first->inputs, has_rank)) return {};
  if (mask && (!mask->shape().has_rank() || mask->shape().rank() > rank)) return {};

  AttentionParams params{.output_axes = InOrder(rank)};
  const Value q = Source(*first, 0, uses, params.input_axes[0], &scale);
  const Value k = Source(*first, 1, uses, params.input_axes[1], &scale);
  const Value v = Source(second, 1, uses, params.input_axes[2], nullptr);
  params.scale = static_cast<float>(scale);
  if (!std::isnormal(params.scale)) return {};
  std::vector<Input> inputs = {q.output(), k.output(), v.output()};
  if (mask) inputs.emplace_back(mask->output());
  return {Attention(inputs, params)};
}

Edit TakeInTranspose(const Node& node, const Axes& axes, const Uses& uses) {
  const Node* attention = uses.Sole(node.inputs[0], "_Attention");
  if (attention == nullptr || axes.back() != std::ssize(axes) - 1) return {};
  AttentionParams params = attention->params.as<AttentionParams>();
  params.output_axes = Permuted(params.output_axes, axes);
  return {Attention(InputsOf(*attention), params)};
}

}  // namespace

Edit RecogniseAttention(const Node& node, const Uses& uses) {
  if (const std::optional<Axes> axes = PermutationOf(node))
    return TakeInTranspose(node, *axes, uses);
  if (!node.Is("BatchMatMulV2") || node.outputs[0].dtype != kFloat32) return {};
  const Node* softmax = uses.Sole(node.inputs[0], "Softmax");
  if (softmax == nullptr || node.params.as<MatMulOptions>().transpose_a) return {};

  const Node* sum = uses.Sole(softmax->inputs[0], "AddV2");
  if (sum == nullptr) return Match(node, softmax->inputs[0], std::nullopt, uses);
  const Edit edit = Match(node, sum->inputs[0], sum->inputs[1], uses);
  return edit.empty() ? Match(node, sum->inputs[1], sum->inputs[0], uses) : edit;
}

}  // namespace weir
