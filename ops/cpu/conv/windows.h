// The windows of a batch of images, as a matrix with a row for each pixel of the results and a
// column for each weight of an output channel. Pixels are counted through the batch.

#ifndef WEIR_OPS_CPU_CONV_WINDOWS_H_
#define WEIR_OPS_CPU_CONV_WINDOWS_H_

#include <cstdint>
#include <vector>

#include "weir/ops/cpu/simd/cut.h"
#include "weir/ops/cpu/simd/tile_loops.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {

// It finds each element through two tables, which suits few channels. It comes in bands, each of
// which is some lines of one result, and padding calls for a copy of a band's part of the image.
class IndexedWindows {
 public:
  // Whether there is one group, and 32 bits can index a padded image.
  static bool Takes(const WindowGeometry& geometry);

  // A band has at least one line, and otherwise at most `pixels`.
  IndexedWindows(const WindowGeometry& geometry, int64_t pixels);

  int64_t most_rows() const { return std::ssize(pixels_); }
  int64_t columns() const { return std::ssize(weights_); }
  int64_t copy_size() const { return padded_ ? LinesRead(lines_) * line_size_ : 0; }

  // The first band of `pixels`, which are whole lines.
  Indexed Read(const float* images, Stretch pixels, float* copy) const;

 private:
  int64_t LinesRead(int64_t lines) const { return (lines - 1) * height_.stride + height_.span(); }

  Sweep height_;
  Sweep width_;
  int64_t channels_;
  int64_t lines_;
  bool padded_;
  int64_t line_size_;
  std::vector<int32_t> pixels_;
  std::vector<int32_t> weights_;
};

// A row is made of runs that lie in the image, so nothing is copied, and padding is a run of zeros.
// A run is the channels of one cell, or a whole line of the window if padding never cuts that.
class WindowRuns {
 public:
  static int64_t LengthFor(const WindowGeometry& geometry);

  explicit WindowRuns(const WindowGeometry& geometry);

  int64_t count() const { return height_.size * std::ssize(inside_); }
  int64_t length() const { return length_; }  // For one group.

  // The windows of the first group. `table` has room for count() starts for each pixel.
  Runs Read(const float* images, Stretch pixels, const float** table) const;

  // Or else copies some of their columns, if there is one group.
  void Copy(const float* images, Stretch pixels, Stretch columns, Strided<float> to) const;

 private:
  void ForEachStart(const float* images, Stretch pixels, Stretch runs, const auto& visit) const;

  Sweep height_;
  Sweep width_;
  int64_t channels_;
  int64_t length_;
  std::vector<Stretch> inside_;  // For each run across, the positions at which it is not padding.
  std::vector<float> zeros_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_WINDOWS_H_
