#ifndef WEIR_OPS_POOL_H_
#define WEIR_OPS_POOL_H_

#include <optional>

#include "weir/graph/output.h"
#include "weir/ops/window_options.h"

namespace [[gnu::visibility("default")]] weir {

struct PoolOptions {
  Extent2 window;
  std::optional<Extent2> strides;  // Defaults to the window.
  Padding padding = kValid;
  DataFormat format = kNHWC;
};

// Padding never wins, so explicit padding must be narrower than the window.
Output MaxPool(const Input& images, const PoolOptions& options);

// Padding is not counted, and is kValid or kSame.
Output AvgPool(const Input& images, const PoolOptions& options);

struct Pool3DOptions {
  Extent3 window;
  std::optional<Extent3> strides;  // Defaults to the window.
  PaddingRule padding = kValid;
  DataFormat format = kNHWC;
};

Output MaxPool3D(const Input& volumes, const Pool3DOptions& options);
Output AvgPool3D(const Input& volumes, const Pool3DOptions& options);

}  // namespace weir

#endif  // WEIR_OPS_POOL_H_
