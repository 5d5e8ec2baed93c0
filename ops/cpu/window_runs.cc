#include "weir/ops/cpu/window_runs.h"

#include <algorithm>

namespace weir::cpu {
namespace {

// A shorter run spends too much on finding the next.
constexpr int64_t kShortestRun = 16;

int64_t CellsInRun(const WindowGeometry& geometry) {
  const Sweep& width = geometry.width;
  const bool cut = width.pad_before > 0 || width.cell(width.output - 1, width.size) > width.input;
  const bool adjacent = geometry.groups == 1 && width.dilation == 1;
  return adjacent && (!cut || geometry.in_channels < kShortestRun) ? width.size : 1;
}

}  // namespace

WindowRuns::WindowRuns(const WindowGeometry& geometry)
    : height_(geometry.height),
      width_(geometry.width),
      channels_(geometry.in_channels),
      cells_(CellsInRun(geometry)),
      length_(cells_ * channels_ / geometry.groups),
      zeros_(cells_ * channels_) {
  for (int64_t tap = 0; tap < width_.size; tap += cells_) {
    const auto first_at = [&](int64_t cell) {
      return std::clamp<int64_t>(Ceiling(cell - width_.cell(0, tap), width_.stride), 0,
                                 width_.output);
    };
    inside_.push_back({first_at(0), std::max(first_at(0), first_at(width_.input - cells_ + 1))});
  }
}

size_t WindowRuns::ScratchBytes(int64_t pixels) const {
  const int64_t cut_in_line = cells_ == 1 ? 0 : width_.output - inside_[0].size();
  const int64_t cut = std::min(pixels, cut_in_line * (pixels / width_.output + 2));
  return count() * (pixels * sizeof(float*) + cut * length_ * sizeof(float));
}

Runs WindowRuns::Read(const float* images, Stretch pixels, void* scratch) const {
  const int64_t rows = pixels.size();
  const auto** table = static_cast<const float**>(scratch);
  auto* copies = reinterpret_cast<float*>(table + count() * rows);
  for (int64_t row = 0, taken = 0; row < rows; row += taken) {
    const int64_t line = (pixels.begin + row) / width_.output;
    const int64_t x = (pixels.begin + row) % width_.output;
    const int64_t first_line = line / height_.output * height_.input;
    const int64_t top = height_.cell(line % height_.output, 0);
    taken = std::min(width_.output - x, rows - row);
    const float** starts = table + row;
    for (int64_t y = top; y < top + height_.span(); y += height_.dilation) {
      for (int64_t across = 0; across < std::ssize(inside_); ++across, starts += rows) {
        if (0 <= y && y < height_.input) {
          PointAt(images + (first_line + y) * width_.input * channels_, across, {x, x + taken},
                  starts, copies);
        } else {
          std::fill_n(starts, taken, zeros_.data());
        }
      }
    }
  }
  return {table, rows, count(), {0, length_}, zeros_.data()};
}

void WindowRuns::PointAt(const float* line, int64_t across, Stretch positions, const float** starts,
                         float*& copies) const {
  const int64_t first = width_.cell(0, across), stride = width_.stride, channels = channels_;
  const Stretch inside = inside_[across];
  int64_t x = positions.begin;
  for (; x < std::min(inside.begin, positions.end); ++x) {
    *starts++ = AtEdge(line, first + x * stride, copies);
  }
  for (; x < std::min(inside.end, positions.end); ++x) {
    *starts++ = line + (first + x * stride) * channels;
  }
  for (; x < positions.end; ++x) *starts++ = AtEdge(line, first + x * stride, copies);
}

const float* WindowRuns::AtEdge(const float* line, int64_t cell, float*& copies) const {
  const Stretch kept{std::max<int64_t>(cell, 0), std::min(cell + cells_, width_.input)};
  if (kept.size() <= 0) return zeros_.data();
  float* copy = copies;
  copies = std::fill_n(copy, length_, 0.0F);
  std::copy_n(line + kept.begin * channels_, kept.size() * channels_,
              copy + (kept.begin - cell) * channels_);
  return copy;
}

}  // namespace weir::cpu
