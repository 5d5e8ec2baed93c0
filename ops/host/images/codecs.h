// Compressed images as [height, width, channels]. Each is held to the limits before it is decoded.

#ifndef WEIR_OPS_HOST_IMAGES_CODECS_H_
#define WEIR_OPS_HOST_IMAGES_CODECS_H_

#include <string_view>

#include "weir/core/status.h"
#include "weir/core/tensor.h"

namespace weir::host {

struct DecodeOptions {
  int channels = 0;           // From 1 to 4, or 0 for those that the file has.
  bool sixteen_bits = false;  // Whether a PNG gives uint16, and not uint8.

  // For a JPEG.
  int shrink = 1;
  bool smooth_chroma = true;
  bool accurate = false;
  bool allows_truncation = false;
};

Result<Tensor> DecodeJpeg(std::string_view bytes, const DecodeOptions& options);
Result<Tensor> DecodePng(std::string_view bytes, const DecodeOptions& options);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_IMAGES_CODECS_H_
