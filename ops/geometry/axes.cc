#include "weir/ops/geometry/axes.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"

namespace weir {

Result<int> ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return InvalidArgument("axis ", axis, " is not in [", -rank, ", ", rank, ")");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Result<std::vector<bool>> MarkAxes(std::span<const int64_t> axes, int rank) {
  std::vector<bool> marks(rank);
  for (const int64_t given : axes) {
    WEIR_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, rank));
    if (marks[axis]) return InvalidArgument("axis ", axis, " comes twice in ", ListToString(axes));
    marks[axis] = true;
  }
  return marks;
}

Shape AxesOf(const Shape& shape, int first, int last) {
  return Shape(shape.sizes().subspan(first, last - first));
}

Shape WithAxis(const Shape& shape, int axis, int64_t size) {
  Shape result = AxesOf(shape, 0, axis);
  result.push_back(size);
  for (const int64_t later : shape.sizes().subspan(axis)) result.push_back(later);
  return result;
}

Shape WithoutAxis(const Shape& shape, int axis) {
  Shape result = AxesOf(shape, 0, axis);
  for (const int64_t later : shape.sizes().subspan(axis + 1)) result.push_back(later);
  return result;
}

Shape Joined(Shape a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::UnknownRank();
  for (const int64_t size : b) a.push_back(size);
  return a;
}

Result<int64_t> AddSizes(int64_t a, int64_t b) {
  if (a == kAny || b == kAny) return kAny;
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    return InvalidArgument("the size ", a, " + ", b, " is too large");
  }
  return sum;
}

Result<int64_t> MultiplySizes(int64_t a, int64_t b) {
  if (a == kAny || b == kAny) return kAny;
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    return InvalidArgument("the size ", a, " * ", b, " is too large");
  }
  return product;
}

Result<Shape> Merge(const Shape& a, const Shape& b) {
  if (!a.CompatibleWith(b)) return InvalidArgument("the shapes ", a, " and ", b, " must be equal");
  Shape merged = a.has_rank() ? a : b;
  for (int axis = 0; axis < merged.rank(); ++axis) merged.set(axis, std::max(a[axis], b[axis]));
  return merged;
}

Result<Shape> Broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::UnknownRank();
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  for (int i = 0, axis = result.rank() - shorter.rank(); i < shorter.rank(); ++i, ++axis) {
    const int64_t size = result[axis], other = shorter[i];
    if (other == 1 || other == size) continue;
    // An unknown size beside a known one that is not 1 can only turn out to be 1 or the same.
    if (size == 1 || size == kAny) {
      result.set(axis, other);
    } else if (other != kAny) {
      return InvalidArgument("the sizes ", size, " and ", other, " do not broadcast");
    }
  }
  return result;
}

Result<int> CheckPerAxis(std::string_view name, const Shape& list, int rank) {
  if (!list.CompatibleWith({rank})) {
    return InvalidArgument(name, " must have the shape ", Shape{rank},
                           ", with one entry for each axis, but has ", list);
  }
  if (list[0] > kMaxRank) {
    return InvalidArgument(name, " has ", list[0], " entries, but the highest rank is ", kMaxRank);
  }
  return std::max(rank, static_cast<int>(list[0]));
}

Status CheckOneElement(std::string_view name, const Shape& shape) {
  if (shape.CompatibleWith({}) || shape.CompatibleWith({1})) return {};
  return InvalidArgument(name, " must be a scalar, but has the shape ", shape);
}

Result<Shape> ToShape(std::string_view name, std::span<const int64_t> sizes) {
  if (std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; })) return Shape(sizes);
  return InvalidArgument("there is a negative number in ", name, " ", ListToString(sizes));
}

std::string ListToString(std::span<const int64_t> list) {
  return absl::StrCat("[", absl::StrJoin(list, ","), "]");
}

}  // namespace weir
