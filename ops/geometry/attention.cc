#include "weir/ops/geometry/attention.h"

#include "weir/ops/geometry/loop_nest.h"

namespace weir {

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

}  // namespace weir
