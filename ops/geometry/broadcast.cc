#include "weir/ops/geometry/broadcast.h"

#include <algorithm>

#include "weir/ops/elementwise.h"

namespace weir {

Shape BroadcastingShape(const Problem& problem, const Operation& operation, int position) {
  Shape shape = problem.operands[operation.inputs[position]].shape;
  const int rank = problem.operands[operation.outputs[0]].shape.rank();
  const bool channels_first = operation.op == "BiasAdd" && position == 1 &&
                              operation.params.as<BiasAddOptions>().format == kNCHW;
  const bool per_row = operation.op == "Select" && position == 0;
  while ((channels_first && shape.rank() < rank - 1) || (per_row && shape.rank() < rank)) {
    shape.push_back(1);
  }
  return shape;
}

std::vector<int64_t> StretchedAxes(const Shape& shape, const Shape& other) {
  if (shape == other) return {};
  const int added = std::max(other.rank() - shape.rank(), 0);
  std::vector<int64_t> axes;
  for (int axis = 0; axis < added + shape.rank(); ++axis) {
    if (axis < added || shape[axis - added] == 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace weir
