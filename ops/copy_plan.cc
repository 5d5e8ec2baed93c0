#include "weir/ops/copy_plan.h"

#include <span>

#include "weir/ops/axes.h"
#include "weir/ops/params.h"
#include "weir/ops/selection.h"

namespace weir {
namespace {

const Tensor& ValueOf(const Problem& problem, int input) {
  return *problem.input(input).constant->held();
}

void AddCopy(CopyPlan& plan, int input, Offsets start, const Shape& sizes,
             std::span<const int64_t> from, std::span<const int64_t> to) {
  if (sizes.num_elements() > 0) plan.copies.push_back({input, start, LoopNest(sizes, from, to)});
}

// Lays the first `count` inputs side by side, each as a matrix with one row for each position along
// the output's axes before `axis`.
CopyPlan Join(const Problem& problem, int count, int64_t axis) {
  const Shape& output = problem.output(0).shape;
  const int64_t rows = AxesOf(output, 0, *ResolveAxis(axis, output.rank())).num_elements();
  const Offsets to = {output.num_elements() / rows, 1};
  CopyPlan plan;
  int64_t column = 0;
  for (int i = 0; i < count; ++i) {
    const Shape matrix = {rows, problem.input(i).shape.num_elements() / rows};
    AddCopy(plan, i, {0, column}, matrix, StridesOf(matrix), to);
    column += matrix[1];
  }
  return plan;
}

CopyPlan Select(const Shape& input, const Selection& selection) {
  std::vector<int64_t> from = StridesOf(input);
  int64_t start = 0;
  Shape sizes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Selection::Range& range = selection.ranges[axis];
    start += range.first * from[axis];
    from[axis] *= range.step;
    sizes.push_back(range.count);
  }
  CopyPlan plan;
  AddCopy(plan, 0, {start, 0}, sizes, from, StridesOf(sizes));
  return plan;
}

}  // namespace

CopyPlan CopyPlan::OfConcat(const Problem& problem) {
  const int count = problem.num_inputs - 1;
  return Join(problem, count, ToIntegers(ValueOf(problem, count))[0]);
}

CopyPlan CopyPlan::OfPack(const Problem& problem) {
  return Join(problem, problem.num_inputs, problem.params<PackParams>().axis);
}

// Each axis in turn has a slab filled at both ends, and the rest shrinks to what lies between.
CopyPlan CopyPlan::OfPad(const Problem& problem) {
  constexpr int kValue = 2;
  const Shape& input = problem.input(0).shape;
  const std::vector<int64_t> amounts = ToIntegers(ValueOf(problem, 1));
  Shape rest = problem.output(0).shape;
  const std::vector<int64_t> to = StridesOf(rest), repeat(rest.rank(), 0);
  CopyPlan plan;
  int64_t start = 0;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t before = amounts[2 * axis], after = amounts[2 * axis + 1];
    rest.set(axis, before);
    AddCopy(plan, kValue, {0, start}, rest, repeat, to);
    start += before * to[axis];
    rest.set(axis, after);
    AddCopy(plan, kValue, {0, start + input[axis] * to[axis]}, rest, repeat, to);
    rest.set(axis, input[axis]);
  }
  AddCopy(plan, 0, {0, start}, input, StridesOf(input), to);
  return plan;
}

CopyPlan CopyPlan::OfSlice(const Problem& problem) {
  const Shape& input = problem.input(0).shape;
  return Select(input, *Selection::OfSlice(input, ValueOf(problem, 1), ValueOf(problem, 2)));
}

CopyPlan CopyPlan::OfStridedSlice(const Problem& problem) {
  const Shape& input = problem.input(0).shape;
  return Select(input, *Selection::OfStridedSlice(input, ValueOf(problem, 1), ValueOf(problem, 2),
                                                  ValueOf(problem, 3),
                                                  problem.params<StridedSliceOptions>()));
}

CopyPlan CopyPlan::OfTranspose(const Problem& problem) {
  const Shape& output = problem.output(0).shape;
  const std::vector<int64_t> strides = StridesOf(problem.input(0).shape);
  std::vector<int64_t> from = ToIntegers(ValueOf(problem, 1));
  for (int64_t& axis : from) axis = strides[*ResolveAxis(axis, output.rank())];
  CopyPlan plan;
  AddCopy(plan, 0, {0, 0}, output, from, StridesOf(output));
  return plan;
}

std::vector<int> CopyPlan::UnreadInputs(const Problem& problem) const {
  std::vector<bool> read(problem.num_inputs);
  for (const StridedCopy& copy : copies) read[copy.input] = true;
  std::vector<int> unread;
  for (int i = 0; i < problem.num_inputs; ++i) {
    if (!read[i]) unread.push_back(i);
  }
  return unread;
}

}  // namespace weir
