#include "weir/ops/cpu/conv/windows.h"

#include <algorithm>
#include <limits>

namespace weir::cpu {
namespace {

int64_t Padded(const Sweep& axis) { return axis.pad_before + axis.input + axis.pad_after; }

int64_t CellsInRun(const WindowGeometry& geometry) {
  const Sweep& width = geometry.width;
  const bool cut = width.pad_before > 0 || width.cell(width.output - 1, width.size) > width.input;
  return !cut && geometry.groups == 1 && width.dilation == 1 ? width.size : 1;
}

}  // namespace

bool IndexedWindows::Takes(const WindowGeometry& geometry) {
  const int64_t size =
      Shape{Padded(geometry.height), Padded(geometry.width), geometry.in_channels}.num_elements();
  return geometry.groups == 1 && 0 < size && size <= std::numeric_limits<int32_t>::max();
}

IndexedWindows::IndexedWindows(const WindowGeometry& geometry, int64_t pixels)
    : height_(geometry.height),
      width_(geometry.width),
      channels_(geometry.in_channels),
      lines_(std::clamp<int64_t>(pixels / width_.output, 1, height_.output)),
      padded_(Padded(height_) > height_.input || Padded(width_) > width_.input),
      line_size_(Padded(width_) * channels_),
      pixels_(OffsetsOf(
          {{lines_, height_.stride * line_size_}, {width_.output, width_.stride * channels_}})),
      weights_(OffsetsOf({{height_.size, height_.dilation * line_size_},
                          {width_.size, width_.dilation * channels_},
                          {channels_, 1}})) {}

Indexed IndexedWindows::Read(const float* images, Stretch pixels, float* copy) const {
  const int64_t line = pixels.begin / width_.output, y = line % height_.output;
  const int64_t lines = std::min({lines_, height_.output - y, pixels.size() / width_.output});
  const int64_t top = height_.cell(y, 0), length = width_.input * channels_;
  const float* cells = images + line / height_.output * height_.input * length;
  const std::span<const int32_t> rows = std::span(pixels_).first(lines * width_.output);
  if (!padded_) return {cells + top * length, rows, weights_};

  float* end = copy;
  const int64_t bottom = std::min(top + LinesRead(lines), height_.input);
  for (int64_t i = std::max<int64_t>(top, 0); i < bottom; ++i) {
    float* first = copy + (i - top) * line_size_ + width_.pad_before * channels_;
    std::fill(end, first, 0.0F);
    end = std::copy_n(cells + i * length, length, first);
  }
  std::fill(end, copy + LinesRead(lines) * line_size_, 0.0F);
  return {copy, rows, weights_};
}

int64_t WindowRuns::LengthFor(const WindowGeometry& geometry) {
  return CellsInRun(geometry) * geometry.in_channels / geometry.groups;
}

WindowRuns::WindowRuns(const WindowGeometry& geometry)
    : height_(geometry.height),
      width_(geometry.width),
      channels_(geometry.in_channels),
      length_(LengthFor(geometry)) {
  const int64_t cells = CellsInRun(geometry);
  zeros_.resize(cells * channels_);
  for (int64_t tap = 0; tap < width_.size; tap += cells) {
    const auto first_at = [&](int64_t cell) {
      return Ceiling(cell - width_.cell(0, tap), width_.stride);
    };
    inside_.push_back({first_at(0), first_at(width_.input)});
  }
}

// Calls visit(row, run, start) for those runs of each of the pixels.
void WindowRuns::ForEachStart(const float* images, Stretch pixels, Stretch runs,
                              const auto& visit) const {
  const int64_t step = width_.stride * channels_, runs_across = std::ssize(inside_);
  for (int64_t row = 0, taken = 0; row < pixels.size(); row += taken) {
    const int64_t line = (pixels.begin + row) / width_.output;
    const int64_t left = (pixels.begin + row) % width_.output;
    const int64_t first_line = line / height_.output * height_.input;
    taken = std::min(width_.output - left, pixels.size() - row);
    int64_t y = height_.cell(line % height_.output, runs.begin / runs_across);
    for (int64_t run = runs.begin, across = run % runs_across; run < runs.end; ++run, ++across) {
      if (across == runs_across) {
        across = 0;
        y += height_.dilation;
      }
      const auto [begin, end] = 0 <= y && y < height_.input ? inside_[across] + -left : Stretch{};
      const int64_t first =
          ((first_line + y) * width_.input + width_.cell(left, across)) * channels_;
      for (int64_t i = 0; i < taken; ++i)
        visit(row + i, run, begin <= i && i < end ? images + (first + i * step) : zeros_.data());
    }
  }
}

Runs WindowRuns::Read(const float* images, Stretch pixels, const float** table) const {
  const int64_t rows = pixels.size();
  ForEachStart(images, pixels, {0, count()}, [=](int64_t row, int64_t run, const float* start) {
    table[run * rows + row] = start;
  });
  return {table, rows, count(), {0, length_}, zeros_.data()};
}

void WindowRuns::Copy(const float* images, Stretch pixels, Stretch columns,
                      Strided<float> to) const {
  const Stretch runs = {columns.begin / length_, Ceiling(columns.end, length_)};
  ForEachStart(images, pixels, runs, [&](int64_t row, int64_t run, const float* start) {
    const int64_t first = run * length_;
    const int64_t begin = std::max(first, columns.begin),
                  end = std::min(first + length_, columns.end);
    std::copy_n(start + (begin - first), end - begin, to.From(row, begin - columns.begin).data);
  });
}

}  // namespace weir::cpu
