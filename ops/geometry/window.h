// The arithmetic of a window that slides over an image, for convolution and pooling alike.

#ifndef WEIR_OPS_GEOMETRY_WINDOW_H_
#define WEIR_OPS_GEOMETRY_WINDOW_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "weir/graph/attrs.h"
#include "weir/ops/window_options.h"

namespace weir {

// With every setting of a window within this, no sum or product of two of them overflows.
inline constexpr int64_t kLargestSetting = std::numeric_limits<int32_t>::max();

// How a window moves along one axis.
struct Sweep {
  int64_t size = 1;  // The window's taps.
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t input = kAny;
  int64_t output = kAny;

  // The cells from the first tap to the last.
  int64_t span() const { return (size - 1) * dilation + 1; }

  // The input cell under `tap` at `position`. Outside [0, input) it is padding.
  int64_t cell(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad_before;
  }

  // At `position`, the taps [first_tap, end_tap) are on the input and the others on padding.
  int64_t first_tap(int64_t position) const { return TapsBefore(position, 0); }
  int64_t end_tap(int64_t position) const { return TapsBefore(position, input); }

 private:
  int64_t TapsBefore(int64_t position, int64_t limit) const {
    return std::clamp<int64_t>((limit - cell(position, 0) + dilation - 1) / dilation, 0, size);
  }
};

struct WindowSignature;

// The params of a convolution or a pooling.
struct Window {
  // The height and the width, after the depth for a volume. A convolution's sizes come from its
  // filter.
  std::vector<Sweep> axes;
  bool same = false;  // Whether the padding follows kSame, rather than `axes`.
  DataFormat format = kNHWC;
  const WindowSignature* signature = nullptr;  // That of the op that it was parsed for.

  int num_axes() const { return static_cast<int>(axes.size()); }
  int rank() const { return num_axes() + 2; }
  int image_axis(int axis) const { return axis + (format == kNHWC ? 1 : 2); }
  int channel_axis() const { return format == kNHWC ? rank() - 1 : 1; }

  // The sizes in `axes`, as the shape that a filter would start with.
  Shape sizes() const;

  // The sweep along `axis` of a window of `size` taps over `input` cells. Either may be unknown.
  Result<Sweep> Slide(int axis, int64_t input, int64_t size) const;

  // The shape of the result, for a window whose sizes are the first of `filter`.
  Result<Shape> OutputShape(const Shape& image, const Shape& filter, int64_t channels) const;

  static Window Of(Extent2 strides, Extent2 dilations, const Padding& padding, DataFormat format,
                   Extent2 size = {});
  static Window Of(Extent3 strides, Extent3 dilations, PaddingRule padding, DataFormat format,
                   Extent3 size = {});

  // The attributes that hold a window's sizes, strides and dilations. TensorFlow's ops differ, and
  // an empty name means that the op has no such attribute.
  struct Names {
    std::string_view sizes, strides, dilations;
  };
  static constexpr Names kConvolution = {"", "strides", "dilations"};
  static constexpr Names kPooling = {"ksize", "strides", ""};

  // These read and write "data_format", "padding" and "explicit_paddings" too.
  static Window Parse(AttrReader& attrs, const Names& names, int num_axes);
  Attrs ToAttrs(const Names& names) const;

  // This window with the sizes and strides in two lists like the attributes of a pooling.
  Result<Window> With(const Tensor& sizes, const Tensor& strides) const;
};

// Reads "data_format", for an image with this many axes besides the batch and the channels.
DataFormat ParseDataFormat(AttrReader& attrs, int num_axes = 2);
std::string_view NameOf(DataFormat format, int num_axes = 2);

// A window over images whose channels come last, with every size known.
struct WindowGeometry {
  int64_t batch = 0;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  // A convolution's filter, depthwise or not, is [taps..., in_channels / groups, out_channels].
  int64_t groups = 1;
  Sweep height;
  Sweep width;
  Sweep depth = {.input = 1, .output = 1};

  // The window's taps, and the pixels of one image and of its result.
  int64_t taps() const { return depth.size * height.size * width.size; }
  int64_t in_pixels() const { return depth.input * height.input * width.input; }
  int64_t out_pixels() const { return depth.output * height.output * width.output; }
};

// For a problem that starts with an op that has a signature. A gradient has the geometry of its
// forward op.
WindowGeometry GeometryOf(const Problem& problem);

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_WINDOW_H_
