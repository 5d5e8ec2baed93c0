#include "weir/nn/shapes.h"

#include <numeric>

#include "weir/core/dtype_table.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"
#include "weir/ops/slice.h"

namespace weir::nn {

int64_t LastSize(const Output& x) {
  const Shape shape = x.shape();
  return shape.rank() > 0 ? shape[shape.rank() - 1] : kAny;
}

Input AllAxes(const Output& x) {
  if (!x.shape().has_rank()) return Range(0, RankOf(x));
  std::vector<int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Output InDType(const Output& x, DType dtype) { return x.dtype() == dtype ? x : Cast(x, dtype); }

Output Widened(const Output& x) { return kHalves.contains(x.dtype()) ? Cast(x, kFloat32) : x; }

Output AsRows(const Output& x) { return x.shape().rank() == 2 ? x : Reshape(x, {-1, LastSize(x)}); }

Output ReshapeAfter(const Output& x, const Output& like, int axes,
                    const std::vector<int64_t>& rest) {
  if (!like.ok()) return like;
  Shape shape = AxesOf(like.shape(), 0, axes);
  for (const int64_t size : rest) shape.push_back(size);
  return EnsureShape(Reshape(x, Concat({Slice(ShapeOf(like), {0}, {axes}), rest}, 0)), shape);
}

}  // namespace weir::nn
