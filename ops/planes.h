// Primitives on images that are planes of cells: [H,W], [C,H,W] or [N,C,H,W].
//
// Each comes twice. Given an Output it adds a node. Given a Tensor it computes at once on the
// calling thread, with no graph or session, into `out` if you give one. The nodes are Weir's own
// ops, which TensorFlow cannot run.

#ifndef WEIR_OPS_PLANES_H_
#define WEIR_OPS_PLANES_H_

#include <optional>

#include "weir/graph/output.h"
#include "weir/ops/window_options.h"

namespace weir {
namespace [[gnu::visibility("default")]] image {

struct WindowOptions {
  Extent2 window;
  Extent2 strides;
  Padding padding = kValid;
  Extent2 dilations;
};

// A row for each of the P x Q positions of an R x S window, with zeros for padding:
//   out[p*Q + q, (c*R + r)*S + s] = x[c, p*stride_h + r*dilation_h - top, q*stride_w + s*dilation_w
//   - left].
// A batch gives [N, P*Q, C*R*S].
Output Im2Col(const Input& x, const WindowOptions& options);
Result<Tensor> Im2Col(const Tensor& x, const WindowOptions& options, Tensor out = {});

// The adjoint of Im2Col, which adds up the cells that overlap. `shape` is that of one image, [H,W]
// or [C,H,W]. Columns with a batch axis give [N,C,H,W]. It takes floats.
Output Col2Im(const Input& columns, const Shape& shape, const WindowOptions& options);
Result<Tensor> Col2Im(const Tensor& columns, const Shape& shape, const WindowOptions& options,
                      Tensor out = {});

struct PoolOptions {
  Extent2 window;
  std::optional<Extent2> strides;  // Defaults to the window.
  Padding padding = kValid;        // It never wins, so it must be narrower than the window.
};

// The maximum of each window of each plane, which is NaN if any cell is. It takes floats.
Output MaxPool(const Input& x, const PoolOptions& options);
Result<Tensor> MaxPool(const Tensor& x, const PoolOptions& options, Tensor out = {});

// The gradient of MaxPool with respect to `x`, given `gradient` for its result. Each window passes
// its gradient to its first maximum in row-major order.
Output MaxPoolBackward(const Input& x, const Input& gradient, const PoolOptions& options);
Result<Tensor> MaxPoolBackward(const Tensor& x, const Tensor& gradient, const PoolOptions& options,
                               Tensor out = {});

// Adds zeros on each side of each plane.
Output Pad(const Input& x, const ExplicitPadding& margins);
Result<Tensor> Pad(const Tensor& x, const ExplicitPadding& margins, Tensor out = {});

// Takes cells off each side of each plane.
Output Crop(const Input& x, const ExplicitPadding& margins);
Result<Tensor> Crop(const Tensor& x, const ExplicitPadding& margins, Tensor out = {});

}  // namespace image
}  // namespace weir

#endif  // WEIR_OPS_PLANES_H_
