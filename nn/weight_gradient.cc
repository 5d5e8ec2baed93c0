#include "weir/nn/weight_gradient.h"

#include <ranges>

#include "weir/graph/node.h"
#include "weir/graph/variable.h"
#include "weir/nn/shapes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/loss.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scatter.h"
#include "weir/ops/search.h"
#include "weir/ops/update.h"

namespace weir::nn {

WeightGradient WeightGradient::Of(const Output& weight, const Output& gradient) {
  const Value sum = GraphAccess::ValueOf(gradient);
  const Shape shape = weight.shape();
  if (shape.rank() < 1 || !shape.known()) return {weight, Widened(gradient)};
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  sizes[0] = -1;
  const std::vector<Value> terms = sum.node->Is("AddN") ? sum.node->inputs : std::vector{sum};
  const auto is_rows = [](Value term) { return term.node->Is("UnsortedSegmentSum"); };
  if (shape.num_elements() == 0 || !std::ranges::all_of(terms, is_rows)) {
    return {weight, Widened(gradient)};
  }

  std::vector<Output> values;
  std::vector<Output> rows;
  for (const Value& term : terms) {
    values.push_back(Reshape(Widened(term.node->input(0)), sizes));
    rows.push_back(Cast(Reshape(term.node->input(1), {-1}), kInt64));
  }
  if (terms.size() == 1) return {weight, values[0], rows[0]};
  return {weight, Concat(values, 0), Concat(rows, 0)};
}

void WeightGradient::Coalesce() {
  if (!rows) return;
  const UniqueResult unique = Unique(*rows);
  values = UnsortedSegmentSum(values, unique.indices, NumElementsOf(unique.values));
  rows = unique.values;
}

Output WeightGradient::PartOf(const Output& variable) const {
  return rows ? Gather(variable, *rows) : variable;
}

Output WeightGradient::Replace(const Output& variable, const Output& part) const {
  return rows ? ScatterUpdate(variable, *rows, part) : Assign(variable, part);
}

Output WeightGradient::Subtract(const Output& variable, const Output& part) const {
  return rows ? ScatterSub(variable, *rows, part) : AssignSub(variable, part);
}

GradientsAndVariables GradientsOfTrainable(const Output& loss,
                                           const std::vector<std::string>& recompute) {
  const std::vector<Output> trainable = TrainableVariables(GraphOf(loss));
  const std::vector<Output> all =
      Gradients({loss}, trainable, {.phase = Phase::kTraining, .recompute = recompute});
  GradientsAndVariables found;
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].status().code() == StatusCode::kNotFound) continue;  // The loss does not need it.
    found.gradients.push_back(all[i]);
    found.variables.push_back(trainable[i]);
  }
  return found;
}

Output ClippingFactor(std::span<const WeightGradient> gradients, double limit) {
  // From the last layer back, which is the order in which they become known.
  std::vector<Output> halved_squares;
  for (const WeightGradient& gradient : std::views::reverse(gradients)) {
    halved_squares.push_back(Cast(L2Loss(gradient.values), kFloat64));
  }
  return 1 / Maximum(Sqrt(AddN(halved_squares) * 2) / limit, 1);
}

Output WithHint(const Output& variable, std::string_view hint) {
  if (!variable.ok()) return variable;
  const Node& node = *GraphAccess::ValueOf(variable).node;
  node.graph->node(node.id).attrs.emplace(hint, true);
  return variable;
}

}  // namespace weir::nn
