#include "weir/ops/geometry/copy_plan.h"
#include "weir/ops/geometry/subscripts.h"

namespace weir {

CopyPlan CopyPlan::OfRegroup(const Problem& problem) {
  const auto& regrouping = problem.params<Regrouping>();
  const Shape& input = problem.input(0).shape;
  const std::vector<int64_t> strides = StridesOf(input);

  // The label of each axis. A step along a diagonal is one step along each of the label's axes.
  std::string labels = regrouping.subscripts;
  if (const size_t at = labels.find(kEllipsis); at != std::string::npos) {
    labels.replace(at, 1, input.rank() + 1 - labels.size(), kEllipsis);
  }
  Shape sizes;
  std::vector<int64_t> from;
  for (const char label : regrouping.Order()) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (labels[axis] != label) continue;
      if (label == kEllipsis || std::cmp_equal(axis, labels.find(label))) {
        sizes.push_back(input[axis]);
        from.push_back(0);
      }
      from.back() += strides[axis];
    }
  }
  return {{{.loops = LoopNest(sizes, from, StridesOf(sizes))}}};
}

}  // namespace weir
