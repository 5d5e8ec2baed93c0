// Ops on batches of NHWC images.

#ifndef WEIR_OPS_IMAGE_H_
#define WEIR_OPS_IMAGE_H_

#include <cstdint>

#include "weir/graph/output.h"
#include "weir/ops/window_options.h"

namespace [[gnu::visibility("default")]] weir {

// How the cells of a resized image line up with those of the original.
enum class ResizeAlignment : uint8_t {
  kHalfPixel,  // The outer edges of the two images.
  kCorners,    // The centres of their corner cells.
  kTopLeft,    // The centres of their first cells, as in TensorFlow 1.
};

struct ResizeOptions {
  ResizeAlignment alignment = ResizeAlignment::kHalfPixel;
};

// `size` is the new height and width. A bilinear result is always float32.
Output ResizeBilinear(const Input& images, const Input& size, const ResizeOptions& options = {});
Output ResizeNearestNeighbor(const Input& images, const Input& size,
                             const ResizeOptions& options = {});

struct LocalResponseNormOptions {
  int64_t radius = 5;
  float bias = 1;
  float alpha = 1;
  float beta = 0.5F;
};

// x / (bias + alpha * s)^beta, where s sums the squares of the channels up to `radius` away. This
// is TensorFlow's op LRN.
Output LocalResponseNorm(const Input& images, const LocalResponseNormOptions& options = {});

struct ImagePatchOptions {
  Extent2 window;
  Extent2 strides;
  PaddingRule padding = kValid;
  Extent2 dilations;
};

// Each cell of the result has all of one window as its channels, with zeros for padding.
Output ExtractImagePatches(const Input& images, const ImagePatchOptions& options);

}  // namespace weir

#endif  // WEIR_OPS_IMAGE_H_
