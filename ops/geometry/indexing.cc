#include "weir/ops/geometry/indexing.h"

#include "weir/core/errors.h"
#include "weir/ops/geometry/axes.h"

namespace weir {

Result<GatherAxes> GatherAxes::Of(const GatherOptions& options, const Shape& x,
                                  const Shape& indices) {
  WEIR_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, x.rank()));
  const int64_t batch = options.batch_axes + (options.batch_axes < 0 ? indices.rank() : 0);
  if (batch < 0 || batch > indices.rank() || batch > axis) {
    return InvalidArgument("there cannot be ", options.batch_axes, " batch axes before axis ",
                           axis);
  }
  return GatherAxes{axis, static_cast<int>(batch)};
}

Result<Shape> Subscripted(const Shape& x, const Shape& indices) {
  if (indices.rank() == 0) return InvalidArgument("the indices must have at least 1 axis");
  const int64_t depth = indices[indices.rank() - 1];
  if (depth == kAny || !x.has_rank()) return Shape::UnknownRank();
  if (depth > x.rank())
    return InvalidArgument("a subscript of ", depth, " indices is too long for ", x);
  return Joined(AxesOf(indices, 0, indices.rank() - 1), AxesFrom(x, static_cast<int>(depth)));
}

}  // namespace weir
