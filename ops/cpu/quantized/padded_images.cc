#include "weir/ops/cpu/quantized/padded_images.h"

#include <algorithm>
#include <cstring>

namespace weir::cpu {
namespace {

int64_t PaddedSize(const Sweep& axis) { return axis.pad_before + axis.input + axis.pad_after; }

}  // namespace

PaddedImages::PaddedImages(const WindowGeometry& geometry, int64_t overrun)
    : height_(geometry.height),
      width_(geometry.width),
      batch_(geometry.batch),
      channels_(geometry.in_channels),
      lines_(PaddedSize(height_)),
      line_bytes_(PaddedSize(width_) * channels_),
      extent_((height_.span() - 1) * line_bytes_ + width_.span() * channels_ + overrun),
      copies_(overrun > 0 || lines_ > height_.input || PaddedSize(width_) > width_.input) {}

int64_t PaddedImages::StartOf(int64_t pixel) const {
  const int64_t line = pixel / width_.output;
  return (line / height_.output * lines_ + line % height_.output * height_.stride) * line_bytes_ +
         pixel % width_.output * width_.stride * channels_;
}

void PaddedImages::Copy(const uint8_t* images, uint8_t zero, Stretch part, uint8_t* to) const {
  const int64_t length = width_.input * channels_;
  int64_t done = part.begin;
  for (int64_t line = part.begin / line_bytes_; line * line_bytes_ < part.end; ++line) {
    const int64_t image = line / lines_, y = line % lines_ - height_.pad_before;
    const int64_t first = line * line_bytes_ + width_.pad_before * channels_;
    const int64_t begin = std::max(first, part.begin), end = std::min(first + length, part.end);
    if (image >= batch_ || y < 0 || y >= height_.input || begin >= end) continue;
    std::memset(to + (done - part.begin), zero, begin - done);
    std::memcpy(to + (begin - part.begin),
                images + (image * height_.input + y) * length + (begin - first), end - begin);
    done = end;
  }
  std::memset(to + (done - part.begin), zero, part.end - done);
}

void PaddedImages::Read(const uint8_t* images, uint8_t zero, Stretch pixels, uint8_t* copy,
                        const uint8_t** starts) const {
  const Stretch part = Under(pixels);
  if (copies_) Copy(images, zero, part, copy);
  const uint8_t* first = copies_ ? copy : images + part.begin;
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t end = std::min(pixels.end, (pixel / width_.output + 1) * width_.output);
    for (int64_t at = StartOf(pixel) - part.begin; pixel < end;
         ++pixel, at += width_.stride * channels_)
      *starts++ = first + at;
  }
}

}  // namespace weir::cpu
