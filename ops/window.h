// The arithmetic of a window that slides over an image, for convolution and pooling alike.

#ifndef WEIR_OPS_WINDOW_H_
#define WEIR_OPS_WINDOW_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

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

// The params of a convolution or a pooling.
struct Window {
  std::array<Sweep, 2> axes;  // Height and width. A convolution's sizes come from its filter.
  bool same = false;          // Whether the padding follows kSame, rather than `axes`.
  DataFormat format = kNHWC;

  int image_axis(int axis) const { return axis + (format == kNHWC ? 1 : 2); }
  int channel_axis() const { return format == kNHWC ? 3 : 1; }

  // The sweep of a window of `size` taps along `axis` of `image`. Either may be unknown.
  Result<Sweep> Slide(int axis, const Shape& image, int64_t size) const;

  // The shape of the result for a window of these sizes.
  Result<Shape> OutputShape(const Shape& image, Extent2 size, int64_t channels) const;

  static Window Of(Extent2 strides, Extent2 dilations, const Padding& padding, DataFormat format);

  // Reads "data_format", "strides", "dilations", "padding", "explicit_paddings" and "ksize".
  static Window Parse(AttrReader& attrs);

  // The attributes that Parse reads, with "ksize" for a pooling and "dilations" otherwise.
  Attrs ToAttrs(bool pooling) const;
};

// Reads "data_format".
DataFormat ParseDataFormat(AttrReader& attrs);
std::string_view NameOf(DataFormat format);

// A convolution or a pooling of NHWC images, with every size known.
struct WindowGeometry {
  int64_t batch = 0;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  // A convolution's filter, depthwise or not, is [height, width, in_channels / groups,
  // out_channels].
  int64_t groups = 1;
  Sweep height;
  Sweep width;
};

// For a problem that starts with Conv2D, DepthwiseConv2dNative, MaxPool or AvgPool.
WindowGeometry GeometryOf(const Problem& problem);

}  // namespace weir

#endif  // WEIR_OPS_WINDOW_H_
