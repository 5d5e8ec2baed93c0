#include "weir/ops/geometry/attention.h"

#include <algorithm>

#include "weir/ops/geometry/loop_nest.h"

namespace weir {

bool AttentionParams::MasksOnly() const {
  const auto softmax = std::ranges::find(steps, ScoreStep::kSoftmax, &ScoreStep::kind);
  const auto masks = [](const ScoreStep& step) {
    return step.kind == ScoreStep::kAdd || step.kind == ScoreStep::kSelect;
  };
  const auto zeroes = [](const ScoreStep& step) { return step.kind == ScoreStep::kZeroNan; };
  return std::all_of(steps.begin(), softmax, masks) &&
         std::all_of(softmax + 1, steps.end(), zeroes);
}

AttentionGeometry::AttentionGeometry(const Problem& problem) {
  const auto& params = problem.params<AttentionParams>();
  const bool forward = problem.op() == "_Attention";
  const Shape& output = (forward ? problem.output(0) : problem.input(3)).shape;
  const int rank = output.rank();
  AttentionParams::Axes back(rank);
  for (int axis = 0; axis < rank; ++axis) back[params.output_axes[axis]] = axis;
  sizes = Permuted(output, back);
  result.strides = Permuted(StridesOf(output), back);
  std::array<Shape, 3> shapes;
  for (int i = 0; i < 3; ++i) {
    const auto& [axes, pick] = params.factors[i];
    const std::vector<int64_t> strides = StridesOf(problem.input(i).shape);
    factors[i] = {Permuted(strides, axes), pick ? pick->index * strides[pick->axis] : 0};
    shapes[i] = Permuted(problem.input(i).shape, axes);
  }
  queries = sizes[rank - 2];
  columns = sizes[rank - 1];
  depth = shapes[0][rank - 1];
  keys = shapes[2][rank - 2];
  width = shapes[1][rank - 1];
  first_mask = forward ? 3 : 4;
}

GroupedAttentionGeometry::GroupedAttentionGeometry(const Problem& problem) {
  using enum GroupedAttentionParams::Position;
  const auto& params = problem.params<GroupedAttentionParams>();
  const Shape &result = problem.output(0).shape, &keys = problem.input(kKeys).shape;
  batch = result[0];
  queries = result[1];
  heads = result[2];
  width = result[3];
  groups = keys[1];
  positions = capacity = keys[2];
  depth = keys[3];
  const auto strides = [&](int input, int rank) {
    return StridesOf(problem.input(input).shape, rank);
  };
  const auto own = strides(kQueries, 4), begins = strides(kBegins, 2), ends = strides(kEnds, 2);
  query_strides = {own[0], own[params.heads_first ? 1 : 2], own[params.heads_first ? 2 : 1]};
  begin_strides = {begins[0], 0, begins[1]};
  end_strides = {ends[0], 0, ends[1]};
  if (!params.has_bias) return;
  std::copy_n(strides(kBias, 4).begin(), 3, bias_strides.begin());
  positions = std::min(capacity, problem.input(kBias).shape[3]);
}

}  // namespace weir
