#ifndef WEIR_OPS_CPU_WINDOW_RUNS_H_
#define WEIR_OPS_CPU_WINDOW_RUNS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "weir/ops/cpu/cut.h"
#include "weir/ops/cpu/tile_loops.h"
#include "weir/ops/window.h"

namespace weir::cpu {

// The windows of a batch of images, as a matrix with a row for each pixel of the results. A row is
// made of runs that lie in the image, so nothing is copied, and padding is a run of zeros.
//
// A run is the channels of one cell, or where it can be a whole line of the window. Lines that the
// padding cuts are then copied, which pays for images with few channels.
class WindowRuns {
 public:
  explicit WindowRuns(const WindowGeometry& geometry);

  int64_t count() const { return height_.size * std::ssize(inside_); }
  int64_t length() const { return length_; }  // For one group.

  size_t ScratchBytes(int64_t pixels) const;

  // The windows of the first group, for pixels that are counted through the batch.
  Runs Read(const float* images, Stretch pixels, void* scratch) const;

 private:
  // Sets `starts` to run `across` of a line of the image, for the windows at `positions`.
  void PointAt(const float* line, int64_t across, Stretch positions, const float** starts,
               float*& copies) const;
  const float* AtEdge(const float* line, int64_t cell, float*& copies) const;

  Sweep height_;
  Sweep width_;
  int64_t channels_;
  int64_t cells_;  // In a run.
  int64_t length_;
  std::vector<Stretch> inside_;  // For each run across, the positions at which no padding is in it.
  std::vector<float> zeros_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_WINDOW_RUNS_H_
