// The shapes and the checks of the image primitives, for their ops and their plain functions alike.

#ifndef WEIR_OPS_GEOMETRY_PLANE_JOB_H_
#define WEIR_OPS_GEOMETRY_PLANE_JOB_H_

#include <cstdint>

#include "weir/ops/geometry/window.h"
#include "weir/ops/planes.h"

namespace weir::image {

enum class Primitive : uint8_t { kIm2Col, kCol2Im, kMaxPool, kMaxPoolBackward, kPad, kCrop };

// The params of each of the ops. For kPad and kCrop the window's padding is the margins.
struct Request {
  static Request Of(Primitive primitive, const WindowOptions& options, const Shape& image = {});
  static Request Of(Primitive primitive, const PoolOptions& options);
  static Request Of(Primitive primitive, const ExplicitPadding& margins);

  Primitive primitive;
  Window window;
  Shape image;  // For kCol2Im.
};

// A request applied to inputs of certain shapes, which may be partly unknown.
struct Job {
  // `gradient` is for kMaxPoolBackward.
  static Result<Job> Of(const Request& request, const Shape& input, const Shape& gradient);

  Primitive primitive;
  int64_t batch = 1;
  int64_t channels = 1;
  // Over the image that a window slides on, or for kPad and kCrop from the smaller image to the
  // larger.
  Sweep height;
  Sweep width;
  Shape result;
};

// Whether it does arithmetic, and so takes only floats. The others take all but strings.
constexpr bool Computes(Primitive primitive) {
  using enum Primitive;
  return primitive == kCol2Im || primitive == kMaxPool || primitive == kMaxPoolBackward;
}

}  // namespace weir::image

#endif  // WEIR_OPS_GEOMETRY_PLANE_JOB_H_
