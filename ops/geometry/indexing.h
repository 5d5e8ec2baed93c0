// What the shape rules and the kernels of gathers and scatters share.

#ifndef WEIR_OPS_GEOMETRY_INDEXING_H_
#define WEIR_OPS_GEOMETRY_INDEXING_H_

#include "weir/ops/gather.h"

namespace weir {

// GatherOptions, checked and counted from the front. Both shapes have a rank.
struct GatherAxes {
  static Result<GatherAxes> Of(const GatherOptions& options, const Shape& x, const Shape& indices);

  int axis;
  int batch;
};

// The shape of x[indices[..., :]].
Result<Shape> Subscripted(const Shape& x, const Shape& indices);

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_INDEXING_H_
