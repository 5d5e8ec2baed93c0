#include "weir/ops/geometry/copy_plan.h"

#include <numeric>
#include <span>
#include <utility>

#include "weir/ops/geometry/axes.h"
#include "weir/ops/geometry/params.h"
#include "weir/ops/geometry/selection.h"
#include "weir/ops/rearrange.h"

namespace weir {
namespace {

const Tensor& ValueOf(const Problem& problem, int input) {
  return *problem.input(input).constant->held();
}

void AddCopy(CopyPlan& plan, int input, Offsets start, const Shape& sizes,
             std::span<const int64_t> from, std::span<const int64_t> to) {
  if (sizes.num_elements() > 0) plan.copies.push_back({input, start, LoopNest(sizes, from, to)});
}

// One copy that fills the whole output, seen as `sizes`.
CopyPlan Read(int input, const Shape& sizes, std::span<const int64_t> from) {
  CopyPlan plan;
  AddCopy(plan, input, {0, 0}, sizes, from, StridesOf(sizes));
  return plan;
}

CopyPlan Permute(const Shape& input, const std::vector<int64_t>& permutation) {
  const std::vector<int64_t> strides = StridesOf(input);
  Shape sizes;
  std::vector<int64_t> from;
  for (const int64_t given : permutation) {
    const int axis = *ResolveAxis(given, input.rank());
    sizes.push_back(input[axis]);
    from.push_back(strides[axis]);
  }
  return Read(0, sizes, from);
}

// Repeats the scalar input `value` all around a box of `inner` sizes, which has `before` cells in
// front of it within a dense array of `outer` sizes at `start`. Returns where the box starts.
int64_t AddBorder(CopyPlan& plan, int value, int64_t start, Shape outer,
                  std::span<const int64_t> before, const Shape& inner) {
  const std::vector<int64_t> to = StridesOf(outer), repeat(outer.rank(), 0);
  // Each axis in turn has a slab filled at both ends, and shrinks to what lies between.
  for (int axis = 0; axis < inner.rank(); ++axis) {
    const int64_t after = outer[axis] - before[axis] - inner[axis];
    outer.set(axis, before[axis]);
    AddCopy(plan, value, {0, start}, outer, repeat, to);
    start += before[axis] * to[axis];
    outer.set(axis, after);
    AddCopy(plan, value, {0, start + inner[axis] * to[axis]}, outer, repeat, to);
    outer.set(axis, inner[axis]);
  }
  return start;
}

int64_t RowsBefore(const Shape& shape, int64_t axis) {
  return AxesOf(shape, 0, *ResolveAxis(axis, shape.rank())).num_elements();
}

// Lays the first `count` inputs side by side, each as a matrix with one row for each position along
// the output's axes before `axis`.
CopyPlan Join(const Problem& problem, int count, int64_t axis) {
  const Shape& output = problem.output(0).shape;
  const int64_t rows = RowsBefore(output, axis);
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

using Ranges = std::vector<Selection::Range>;

// Along each axis the output has these ranges of the input, one after another.
CopyPlan Assemble(const Shape& input, const std::vector<Ranges>& axes) {
  Shape output;
  for (const Ranges& ranges : axes) {
    int64_t size = 0;
    for (const Selection::Range& range : ranges) size += range.count;
    output.push_back(size);
  }
  const std::vector<int64_t> strides = StridesOf(input), to = StridesOf(output);
  CopyPlan plan;
  Shape sizes = output;
  std::vector<int64_t> from = strides;
  const auto visit = [&](const auto& self, int axis, Offsets start) -> void {
    if (axis == input.rank()) return AddCopy(plan, 0, start, sizes, from, to);
    for (const auto [first, count, step] : axes[axis]) {
      sizes.set(axis, count);
      from[axis] = strides[axis] * step;
      if (count > 0) self(self, axis + 1, {start[0] + first * strides[axis], start[1]});
      start[1] += count * to[axis];
    }
  };
  visit(visit, 0, {0, 0});
  return plan;
}

CopyPlan Take(const Shape& input, const Selection& selection) {
  std::vector<Ranges> axes(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) axes[axis] = {selection.ranges[axis]};
  return Assemble(input, axes);
}

Selection StridedSelection(const Problem& problem, const Shape& whole) {
  return *Selection::OfStridedSlice(whole, ValueOf(problem, 1), ValueOf(problem, 2),
                                    ValueOf(problem, 3), problem.params<StridedSliceOptions>());
}

// The cells of the space that have one position within their blocks, and the batch that they make.
struct Phase {
  Shape batch;
  int64_t batch_start = 0;
  std::vector<int64_t> before;  // The padded or cropped cells in front, along each axis.
  Shape sizes;                  // Of the others.
  int64_t space_start = 0;
  std::vector<int64_t> space_strides;
};

std::vector<Phase> PhasesOf(const Problem& problem, const Shape& space, Shape batch) {
  const std::vector<int64_t> block = ToIntegers(ValueOf(problem, 1));
  const std::vector<int64_t> margins = ToIntegers(ValueOf(problem, 2));
  const int64_t count = batch[0] / space[0];
  batch.set(0, space[0]);
  std::vector<Phase> phases;
  for (int64_t number = 0; number < count; ++number) {
    Phase phase = {.batch = batch,
                   .batch_start = number * batch.num_elements(),
                   .before = std::vector<int64_t>(batch.rank()),
                   .sizes = batch,
                   .space_strides = StridesOf(space)};
    int64_t rest = number;
    for (int i = static_cast<int>(block.size()) - 1; i >= 0; rest /= block[i--]) {
      // Cell j of the batch is cell j * block + origin of the space.
      const int64_t origin = rest % block[i] - margins[2 * i];
      const auto first_from = [&](int64_t cell) {
        return (cell - origin + block[i] - 1) / block[i];
      };
      const int axis = i + 1;
      phase.before[axis] = first_from(0);
      phase.sizes.set(axis, first_from(space[axis]) - first_from(0));
      phase.space_start += (first_from(0) * block[i] + origin) * phase.space_strides[axis];
      phase.space_strides[axis] *= block[i];
    }
    phases.push_back(std::move(phase));
  }
  return phases;
}

}  // namespace

CopyPlan CopyPlan::OfConcat(const Problem& problem) {
  const int count = problem.num_inputs - 1;
  return Join(problem, count, ToIntegers(ValueOf(problem, count))[0]);
}

CopyPlan CopyPlan::OfPlace(const Problem& problem, bool with_others) {
  const auto [first, channels] = problem.params<Placement>();
  const int placed = problem.num_inputs - 1;
  const int64_t pixels = RowsBefore(problem.output(0).shape, 3);
  const int64_t count = problem.input(placed).shape[3], end = first + count;
  const Offsets to = {channels, 1};
  CopyPlan plan;
  AddCopy(plan, placed, {0, first}, {pixels, count}, Offsets{count, 1}, to);
  if (with_others) {
    AddCopy(plan, 0, {0, 0}, {pixels, first}, to, to);
    AddCopy(plan, 0, {end, end}, {pixels, channels - end}, to, to);
  }
  return plan;
}

CopyPlan CopyPlan::OfPack(const Problem& problem) {
  return Join(problem, problem.num_inputs, problem.params<PackParams>().axis);
}

CopyPlan CopyPlan::OfPad(const Problem& problem) {
  const Shape &input = problem.input(0).shape, &output = problem.output(0).shape;
  const std::vector<int64_t> amounts = ToIntegers(ValueOf(problem, 1));
  std::vector<int64_t> before(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) before[axis] = amounts[2 * axis];
  CopyPlan plan;
  const int64_t start = AddBorder(plan, 2, 0, output, before, input);
  AddCopy(plan, 0, {0, start}, input, StridesOf(input), StridesOf(output));
  return plan;
}

CopyPlan CopyPlan::OfMirrorPad(const Problem& problem) {
  const Shape& input = problem.input(0).shape;
  const std::vector<int64_t> amounts = ToIntegers(ValueOf(problem, 1));
  const int64_t edge = problem.params<MirrorMode>() == kSymmetric ? 1 : 0;
  std::vector<Ranges> axes(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t size = input[axis], before = amounts[2 * axis], after = amounts[2 * axis + 1];
    axes[axis] = {{before - edge, before, -1}, {0, size}, {size - 2 + edge, after, -1}};
  }
  return Assemble(input, axes);
}

CopyPlan CopyPlan::OfReverse(const Problem& problem) {
  const Shape& input = problem.input(0).shape;
  const std::vector<bool> reversed = *MarkAxes(ToIntegers(ValueOf(problem, 1)), input.rank());
  std::vector<Ranges> axes(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    axes[axis] = {{reversed[axis] ? input[axis] - 1 : 0, input[axis], reversed[axis] ? -1 : 1}};
  }
  return Assemble(input, axes);
}

CopyPlan CopyPlan::OfRoll(const Problem& problem) {
  const Shape& input = problem.input(0).shape;
  const std::vector<int64_t> shifts = ToIntegers(ValueOf(problem, 1));
  const std::vector<int64_t> given = ToIntegers(ValueOf(problem, 2));
  std::vector<int64_t> totals(input.rank());
  for (size_t i = 0; i < given.size(); ++i) {
    const int axis = *ResolveAxis(given[i], input.rank());
    totals[axis] = (totals[axis] + shifts[i] % input[axis] + input[axis]) % input[axis];
  }
  std::vector<Ranges> axes(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t staying = input[axis] - totals[axis];
    axes[axis] = {{staying, totals[axis]}, {0, staying}};
  }
  return Assemble(input, axes);
}

CopyPlan CopyPlan::OfFill(const Problem& problem) {
  const Shape& output = problem.output(0).shape;
  return Read(1, output, StridesOf({}, output.rank()));
}

CopyPlan CopyPlan::OfBroadcastTo(const Problem& problem) {
  const Shape& output = problem.output(0).shape;
  return Read(0, output, StridesOf(problem.input(0).shape, output.rank()));
}

CopyPlan CopyPlan::OfBitcast(const Problem& problem) {
  return Read(0, problem.output(0).shape, StridesOf(problem.output(0).shape));
}

CopyPlan CopyPlan::OfTile(const Problem& problem) {
  const Shape &input = problem.input(0).shape, &output = problem.output(0).shape;
  const std::vector<int64_t> strides = StridesOf(input);
  Shape sizes;
  std::vector<int64_t> from;
  for (int axis = 0; axis < input.rank(); ++axis) {
    sizes.push_back(output[axis] / input[axis]);
    sizes.push_back(input[axis]);
    from.insert(from.end(), {0, strides[axis]});
  }
  return Read(0, sizes, from);
}

// In both of these, y and x are the position within a block.
CopyPlan CopyPlan::OfSpaceToDepth(const Problem& problem) {
  const Shape& in = problem.input(0).shape;
  const auto [b, format] = problem.params<BlockParams>();
  if (format == kNHWC) {  // n h y w x c => n h w y x c
    return Permute({in[0], in[1] / b, b, in[2] / b, b, in[3]}, {0, 1, 3, 2, 4, 5});
  }
  // n c h y w x => n y x c h w
  return Permute({in[0], in[1], in[2] / b, b, in[3] / b, b}, {0, 3, 5, 1, 2, 4});
}

CopyPlan CopyPlan::OfDepthToSpace(const Problem& problem) {
  const Shape& in = problem.input(0).shape;
  const auto [b, format] = problem.params<BlockParams>();
  if (format == kNHWC) {  // n h w y x c => n h y w x c
    return Permute({in[0], in[1], in[2], b, b, in[3] / (b * b)}, {0, 1, 3, 2, 4, 5});
  }
  // n y x c h w => n c h y w x
  return Permute({in[0], b, b, in[1] / (b * b), in[2], in[3]}, {0, 3, 4, 1, 5, 2});
}

CopyPlan CopyPlan::OfSpaceToBatch(const Problem& problem) {
  const Shape &space = problem.input(0).shape, &batches = problem.output(0).shape;
  CopyPlan plan;
  for (const Phase& phase : PhasesOf(problem, space, batches)) {
    const int64_t start =
        AddBorder(plan, 3, phase.batch_start, phase.batch, phase.before, phase.sizes);
    AddCopy(plan, 0, {phase.space_start, start}, phase.sizes, phase.space_strides,
            StridesOf(batches));
  }
  return plan;
}

CopyPlan CopyPlan::OfBatchToSpace(const Problem& problem) {
  const Shape &batches = problem.input(0).shape, &space = problem.output(0).shape;
  const std::vector<int64_t> from = StridesOf(batches);
  CopyPlan plan;
  for (const Phase& phase : PhasesOf(problem, space, batches)) {
    const int64_t start =
        std::inner_product(from.begin(), from.end(), phase.before.begin(), phase.batch_start);
    AddCopy(plan, 0, {start, phase.space_start}, phase.sizes, from, phase.space_strides);
  }
  return plan;
}

std::vector<CopyPlan> CopyPlan::OfSplit(const Problem& problem) {
  const int values = problem.op() == "Split" ? 1 : 0;
  const int64_t axis = problem.op() == "Unpack"
                           ? problem.params<PackParams>().axis
                           : ToIntegers(ValueOf(problem, values == 1 ? 0 : 2))[0];
  const Shape& input = problem.input(values).shape;
  const int64_t rows = RowsBefore(input, axis);
  const Offsets from = {input.num_elements() / rows, 1};
  std::vector<CopyPlan> plans(problem.num_outputs());
  int64_t column = 0;
  for (int i = 0; i < problem.num_outputs(); ++i) {
    const Shape matrix = {rows, problem.output(i).shape.num_elements() / rows};
    AddCopy(plans[i], values, {column, 0}, matrix, from, StridesOf(matrix));
    column += matrix[1];
  }
  return plans;
}

CopyPlan CopyPlan::OfSlice(const Problem& problem) {
  const Shape& input = problem.input(0).shape;
  return Take(input, *Selection::OfSlice(input, ValueOf(problem, 1), ValueOf(problem, 2)));
}

CopyPlan CopyPlan::OfStridedSlice(const Problem& problem) {
  const Shape& input = problem.input(0).shape;
  return Take(input, StridedSelection(problem, input));
}

CopyPlan CopyPlan::OfStridedSliceGrad(const Problem& problem) {
  const Shape& whole = problem.output(0).shape;
  std::vector<int64_t> to = StridesOf(whole);
  Shape sizes;
  int64_t start = 0;
  for (const auto [first, count, step] : StridedSelection(problem, whole).ranges) {
    int64_t& stride = to[sizes.rank()];
    start += first * stride;
    stride *= step;
    sizes.push_back(count);
  }
  CopyPlan plan;
  AddCopy(plan, 4, {0, start}, sizes, StridesOf(sizes), to);
  return plan;
}

CopyPlan CopyPlan::OfTranspose(const Problem& problem) {
  return Permute(problem.input(0).shape, ToIntegers(ValueOf(problem, 1)));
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
