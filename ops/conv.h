#ifndef WEIR_OPS_CONV_H_
#define WEIR_OPS_CONV_H_

#include "weir/graph/output.h"
#include "weir/ops/window_options.h"

namespace weir {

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

}  // namespace weir

#endif  // WEIR_OPS_CONV_H_
