#include "weir/ops/geometry/selection.h"

#include <algorithm>
#include <optional>

#include "weir/core/errors.h"
#include "weir/core/problem.h"

namespace weir {
namespace {

using Range = Selection::Range;

bool HasBit(int64_t mask, size_t bit) { return bit < 64 && (mask >> bit & 1) != 0; }

// Python's begin:end:step. A bound counts from the end if it is negative, and is then clamped.
Range RangeOf(int64_t size, std::optional<int64_t> begin, std::optional<int64_t> end,
              int64_t step) {
  if (size == kAny) return {.count = kAny};
  const bool forward = step > 0;
  const int64_t lowest = forward ? 0 : -1, highest = lowest + size;
  const auto resolve = [&](std::optional<int64_t> bound, int64_t open) {
    return bound ? std::clamp(*bound < 0 ? *bound + size : *bound, lowest, highest) : open;
  };
  const int64_t first = resolve(begin, forward ? lowest : highest);
  const int64_t last = resolve(end, forward ? highest : lowest) - (forward ? 1 : -1);
  if (forward ? last < first : last > first) return {};
  const int64_t count = (last - first) / step + 1;
  return {first, count, count == 1 ? 1 : step};  // A huge step would overflow as a stride.
}

Result<Range> ElementOf(int64_t size, int64_t index, int64_t step) {
  if (step < 0) return InvalidArgument("the single index ", index, " has the stride ", step);
  if (size != kAny && (index < -size || index >= size)) {
    return InvalidArgument("the index ", index, " is not in [", -size, ", ", size, ")");
  }
  return Range{index < 0 && size != kAny ? index + size : index, 1};
}

}  // namespace

Result<Selection> Selection::OfSlice(const Shape& input, const Tensor& begin, const Tensor& size) {
  const std::vector<int64_t> firsts = ToIntegers(begin), counts = ToIntegers(size);
  Selection selection;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t first = firsts[axis], count = counts[axis];
    const bool known = input[axis] != kAny;
    if (first < 0 || count < -1 || (known && std::max<int64_t>(count, 0) > input[axis] - first)) {
      return InvalidArgument("begin ", first, " and size ", count, " reach outside axis ", axis);
    }
    selection.ranges.push_back({first, count == -1 && known ? input[axis] - first : count});
    selection.shape.push_back(selection.ranges.back().count);
  }
  return selection;
}

Result<Selection> Selection::OfStridedSlice(const Shape& input, const Tensor& begin,
                                            const Tensor& end, const Tensor& strides,
                                            const StridedSliceOptions& masks) {
  const std::vector<int64_t> begins = ToIntegers(begin), ends = ToIntegers(end);
  const std::vector<int64_t> steps = ToIntegers(strides);
  int indexed = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    indexed += HasBit(masks.ellipsis_mask | masks.new_axis_mask, i) ? 0 : 1;
  }
  if (indexed > input.rank()) {
    return InvalidArgument("it indexes ", indexed, " axes of an input of rank ", input.rank());
  }

  Selection selection;
  const auto next_size = [&] { return input[static_cast<int>(selection.ranges.size())]; };
  const auto take = [&](const Range& range) {
    selection.ranges.push_back(range);
    selection.shape.push_back(range.count);
  };
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto unless = [i](int64_t mask, int64_t bound) {
      return HasBit(mask, i) ? std::nullopt : std::optional(bound);
    };
    if (HasBit(masks.ellipsis_mask, i)) {
      for (int n = indexed; n < input.rank(); ++n) take({0, next_size()});
    } else if (HasBit(masks.new_axis_mask, i)) {
      selection.shape.push_back(1);
    } else if (steps[i] == 0) {
      return InvalidArgument("stride ", i, " is zero");
    } else if (HasBit(masks.shrink_axis_mask, i)) {
      WEIR_ASSIGN_OR_RETURN(const Range range, ElementOf(next_size(), begins[i], steps[i]));
      selection.ranges.push_back(range);
    } else {
      take(RangeOf(next_size(), unless(masks.begin_mask, begins[i]),
                   unless(masks.end_mask, ends[i]), steps[i]));
    }
  }
  while (std::ssize(selection.ranges) < input.rank()) take({0, next_size()});
  return selection;
}

}  // namespace weir
