// Arithmetic on axes and on shapes that may be partly unknown, for shape rules and kernels.

#ifndef WEIR_OPS_GEOMETRY_AXES_H_
#define WEIR_OPS_GEOMETRY_AXES_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/core/shape.h"
#include "weir/core/status.h"

namespace weir {

// As in TensorFlow. It bounds the ranks that come from the length of an input.
inline constexpr int kMaxRank = 254;

// `axis` in [0, rank). A negative one counts from the end.
Result<int> ResolveAxis(int64_t axis, int rank);

// Whether each of `rank` axes is among `axes`, in which none may come twice.
Result<std::vector<bool>> MarkAxes(std::span<const int64_t> axes, int rank);

// The sizes of the axes [first, last) of a shape with a rank, and those from `first` on.
Shape AxesOf(const Shape& shape, int first, int last);
inline Shape AxesFrom(const Shape& shape, int first) { return AxesOf(shape, first, shape.rank()); }

// `shape`, which has a rank, with a new axis of `size` at position `axis`.
Shape WithAxis(const Shape& shape, int axis, int64_t size);

// `shape`, which has a rank, without `axis`.
Shape WithoutAxis(const Shape& shape, int axis);

// The axes of `a` and then those of `b`.
Shape Joined(Shape a, const Shape& b);

// The sum or the product of two sizes, which is kAny if either is.
Result<int64_t> AddSizes(int64_t a, int64_t b);
Result<int64_t> MultiplySizes(int64_t a, int64_t b);

// All that is known of a tensor that has both shapes.
Result<Shape> Merge(const Shape& a, const Shape& b);

// The shape of an elementwise result, by NumPy's rules.
Result<Shape> Broadcast(const Shape& a, const Shape& b);

// The length of a list with one entry for each of `rank` axes, whose shape is `list`. Either may
// be unknown, and the result is kAny if both are. `name` is the list's, for the error.
Result<int> CheckPerAxis(std::string_view name, const Shape& list, int rank);

// Checks that a tensor of this shape, such as an axis, may have exactly one element.
Status CheckOneElement(std::string_view name, const Shape& shape);

// `sizes` as a shape. A negative one is an error, in which `name` is the list's.
Result<Shape> ToShape(std::string_view name, std::span<const int64_t> sizes);

// "[1,-1]". A Shape would show -1 as unknown.
std::string ListToString(std::span<const int64_t> list);

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_AXES_H_
