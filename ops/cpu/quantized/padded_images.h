#ifndef WEIR_OPS_CPU_QUANTIZED_PADDED_IMAGES_H_
#define WEIR_OPS_CPU_QUANTIZED_PADDED_IMAGES_H_

#include <cstdint>

#include "weir/ops/cpu/simd/cut.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {

// A batch of images of bytes as one array that includes their padding. The pixels of the results
// are counted through the batch.
class PaddedImages {
 public:
  // Rows are read `overrun` bytes beyond each window.
  PaddedImages(const WindowGeometry& geometry, int64_t overrun);

  int64_t line_bytes() const { return line_bytes_; }

  // The size of the copy that Read makes for these pixels, which may be none.
  int64_t CopyBytes(Stretch pixels) const { return copies_ ? Under(pixels).size() : 0; }

  // Gives the start of each pixel's window.
  void Read(const uint8_t* images, uint8_t zero, Stretch pixels, uint8_t* copy,
            const uint8_t** starts) const;

 private:
  int64_t StartOf(int64_t pixel) const;
  Stretch Under(Stretch pixels) const {
    return {StartOf(pixels.begin), StartOf(pixels.end - 1) + extent_};
  }
  void Copy(const uint8_t* images, uint8_t zero, Stretch part, uint8_t* to) const;

  Sweep height_;
  Sweep width_;
  int64_t batch_;
  int64_t channels_;
  int64_t lines_;  // Of each image.
  int64_t line_bytes_;
  int64_t extent_;  // Of a window.
  bool copies_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_QUANTIZED_PADDED_IMAGES_H_
