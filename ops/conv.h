#ifndef WEIR_OPS_CONV_H_
#define WEIR_OPS_CONV_H_

#include "weir/graph/output.h"
#include "weir/ops/window_options.h"

namespace [[gnu::visibility("default")]] weir {

struct ConvOptions {
  Extent2 strides;
  Padding padding = kValid;
  Extent2 dilations;
  DataFormat format = kNHWC;
};

// `filter` is [height, width, in_channels / groups, out_channels], which implies the groups.
Output Conv2D(const Input& images, const Input& filter, const ConvOptions& options = {});

// `filter` is [height, width, channels, multiplier]. Each channel gives `multiplier` of its own.
Output DepthwiseConv2D(const Input& images, const Input& filter, const ConvOptions& options = {});

// The adjoint of Conv2D with this filter and these options, so `images` has the filter's
// out_channels. Several shapes convolve to that of `images`, and `shape` says which is wanted: all
// four sizes, or just the height and the width. This is TensorFlow's op Conv2DBackpropInput.
Output ConvTranspose2D(const Input& images, const Input& filter, const Input& shape,
                       const ConvOptions& options = {});

struct Conv3DOptions {
  Extent3 strides;
  PaddingRule padding = kValid;
  Extent3 dilations;
  DataFormat format = kNHWC;
};

// `filter` is [depth, height, width, in_channels / groups, out_channels].
Output Conv3D(const Input& volumes, const Input& filter, const Conv3DOptions& options = {});

}  // namespace weir

#endif  // WEIR_OPS_CONV_H_
