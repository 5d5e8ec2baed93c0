#include "weir/ops/geometry/plane_job.h"

#include "weir/core/errors.h"
#include "weir/ops/geometry/axes.h"

namespace weir::image {
namespace {

using enum Primitive;

Status CheckWindow(const Request& request) {
  const bool pooling = request.primitive == kMaxPool || request.primitive == kMaxPoolBackward;
  for (const Sweep& axis : request.window.axes) {
    const auto [narrowest, widest] = std::minmax(axis.pad_before, axis.pad_after);
    const auto [least, most] = std::minmax({axis.size, axis.stride, axis.dilation});
    if (least < 1 || narrowest < 0 || std::max(most, widest) > kLargestSetting) {
      return InvalidArgument(
          "a window's sizes, strides and dilations must be from 1, and margins from 0, to ",
          kLargestSetting);
    }
    if (pooling && (widest >= axis.size || axis.dilation != 1)) {
      return InvalidArgument(
          "pooling takes no dilation, and only padding narrower than its window");
    }
  }
  return {};
}

// The images that Col2Im makes of these columns.
Result<Shape> ImagesOf(const Shape& columns, const Shape& image) {
  if (!image.known() || (image.rank() != 2 && image.rank() != 3)) {
    return InvalidArgument("the image's shape must be [H,W] or [C,H,W], not ", image);
  }
  if (!columns.has_rank()) return columns;
  if (columns.rank() != 3) return image;
  return Shape{columns[0], image.rank() == 3 ? image[0] : 1, image[image.rank() - 2],
               image[image.rank() - 1]};
}

// `shape` with another height and width.
Shape Resized(Shape shape, int64_t height, int64_t width) {
  if (!shape.has_rank()) return shape;
  shape.set(shape.rank() - 2, height);
  shape.set(shape.rank() - 1, width);
  return shape;
}

Result<Sweep> AddMargins(Sweep sweep, int64_t size, Primitive primitive) {
  if (size == kAny) return sweep;
  const int64_t margins = sweep.pad_before + sweep.pad_after;
  if (primitive == kCrop && margins > size)
    return InvalidArgument("cannot crop ", margins, " cells from ", size);
  sweep.input = primitive == kCrop ? size - margins : size;
  WEIR_ASSIGN_OR_RETURN(sweep.output, AddSizes(sweep.input, margins));
  return sweep;
}

Status Expect(std::string_view name, const Shape& actual, const Shape& expected) {
  if (actual.CompatibleWith(expected)) return {};
  return InvalidArgument(name, " must have the shape ", expected, ", not ", actual);
}

}  // namespace

Request Request::Of(Primitive primitive, const WindowOptions& options, const Shape& image) {
  return {primitive,
          Window::Of(options.strides, options.dilations, options.padding, kNCHW, options.window),
          image};
}

Request Request::Of(Primitive primitive, const PoolOptions& options) {
  return Of(primitive, WindowOptions{options.window, options.strides.value_or(options.window),
                                     options.padding});
}

Request Request::Of(Primitive primitive, const ExplicitPadding& margins) {
  return Of(primitive, WindowOptions{.padding = margins});
}

Result<Job> Job::Of(const Request& request, const Shape& input, const Shape& gradient) {
  WEIR_RETURN_IF_ERROR(CheckWindow(request));
  const auto& [primitive, window, image] = request;
  WEIR_ASSIGN_OR_RETURN(const Shape images, primitive == kCol2Im ? ImagesOf(input, image) : input);
  const int rank = images.rank();
  if (images.has_rank() && (rank < 2 || rank > 4)) {
    return InvalidArgument("an image must be [H,W], [C,H,W] or [N,C,H,W], not ", images);
  }
  Job job{primitive, rank == 4 ? images[0] : 1, rank > 2 ? images[rank - 3] : 1};
  for (const int i : {0, 1}) {
    const int64_t size = images[rank - 2 + i];
    WEIR_ASSIGN_OR_RETURN((i == 0 ? job.height : job.width),
                          primitive == kPad || primitive == kCrop
                              ? AddMargins(window.axes[i], size, primitive)
                              : window.Slide(i, size, window.axes[i].size));
  }

  if (primitive == kIm2Col || primitive == kCol2Im) {
    Shape columns = {Shape{job.height.output, job.width.output}.num_elements(),
                     Shape{job.channels, job.height.size, job.width.size}.num_elements()};
    if (rank == 4) columns = {job.batch, columns[0], columns[1]};
    if (!images.has_rank()) columns = images;
    if (primitive == kCol2Im) WEIR_RETURN_IF_ERROR(Expect("the columns", input, columns));
    job.result = primitive == kIm2Col ? columns : images;
  } else if (primitive == kCrop) {
    job.result = Resized(images, job.height.input, job.width.input);
  } else {
    job.result = Resized(images, job.height.output, job.width.output);
  }
  if (primitive == kMaxPoolBackward) {
    WEIR_RETURN_IF_ERROR(Expect("the gradient", gradient, std::exchange(job.result, images)));
  }
  return job;
}

}  // namespace weir::image
