#include "weir/ops/cpu/conv/winograd_layer.h"

#include <algorithm>

namespace weir::cpu {

bool Tiling::Fits(const PooledLayer& layer, const WinogradForm& form) {
  const WindowGeometry& geometry = layer.geometry;
  const auto [shorter, longer] = std::minmax(geometry.height.size, geometry.width.size);
  // A dilation beyond the size of the results would make tiles that have none.
  const auto is_dense = [](const Sweep& axis) {
    return axis.size == 1 || axis.dilation <= axis.output;
  };
  const auto holds = [&](const Sweep& axis, const Sweep& pooling) {
    return form.axes == 2 && form.results % 2 == 0 && axis.dilation == 1 && pooling.size == 2 &&
           pooling.stride == 2 && pooling.pad_before == 0 && 2 * pooling.output <= pooling.input;
  };
  // The largest squares round most, and gain only on large images.
  constexpr int64_t kLargeImage = 1024;
  if (form.axes == 2 && form.cells() * form.cells() == kMostCells &&
      geometry.out_pixels() < kLargeImage)
    return false;
  return longer == form.taps && shorter == (form.axes == 2 ? form.taps : 1) &&
         is_dense(geometry.height) && is_dense(geometry.width) &&
         (!layer.pooling || (holds(geometry.height, layer.pooling->height) &&
                             holds(geometry.width, layer.pooling->width)));
}

Tiling::Tiling(const WindowGeometry& geometry, const WinogradForm& form)
    : down(geometry.height, form),
      across(geometry.width, form),
      points(int64_t{down.cells} * across.cells),
      count(geometry.batch * down.count * across.count) {}

std::string Tiling::Name() const {
  return absl::StrCat("weir:winograd_", down.results, "x", across.results);
}

bool WinogradLayer::Takes(const WindowGeometry& geometry) {
  // With this limit, a block's points can be indexed by 32 bits.
  const auto suits = [](const Sweep& axis, int64_t channels) {
    return axis.stride == 1 && WinogradLoops::kChannelUnit <= channels && channels <= 4096;
  };
  const int64_t last_group = (geometry.out_channels - 1) % kGroup + 1;
  return geometry.groups == 1 && suits(geometry.height, geometry.in_channels) &&
         suits(geometry.width, geometry.out_channels) && last_group >= WinogradLoops::kChannelUnit;
}

WinogradLayer::WinogradLayer(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                             const WinogradForm& form)
    : problem_(problem),
      pool_(pool),
      tiling_(layer.geometry, form),
      transforms_(FindForwardTransforms(form)),
      depth_(layer.geometry.in_channels),
      columns_(layer.geometry.out_channels),
      ahead_(tiling_.across.Ahead(depth_)),
      results_ahead_(layer.pooling ? 0 : tiling_.across.Ahead(layer.ending.channels())),
      layer_(layer),
      zeros_(std::max(depth_, kGroup)) {
  needs_.unread_inputs = {layer.filter};
  needs_.overwritten_input = layer.ending.Overwritten(/*residual_too=*/false);
}

Status WinogradLayer::Run(const KernelArgs& args) const {
  const bool finite =
      Convolve(args.input<float>(0), layer_.ending.In(args), static_cast<float*>(args.scratch));
  return finite ? Status() : RunDirectly(problem_, layer_, pool_, args);
}

// Calls visit(i, pixel) for each of one tile's cells in the images, or in the results. The pixel
// is counted through the batch, and is negative off the image.
void WinogradLayer::ForEachCell(int64_t tile, bool of_images, const auto& visit) const {
  const Sweep &rows = layer_.geometry.height, &columns = layer_.geometry.width;
  const AxisTiling &down = tiling_.down, &across = tiling_.across;
  const int64_t height = of_images ? rows.input : rows.output;
  const int64_t width = of_images ? columns.input : columns.output;
  const int64_t line = tile / across.count, first_row = line / down.count * height;
  const int64_t top = down.FirstResult(line % down.count) - (of_images ? rows.pad_before : 0);
  const int64_t left =
      across.FirstResult(tile % across.count) - (of_images ? columns.pad_before : 0);
  const int64_t bottom = top + down.step * (of_images ? down.cells : down.results);
  const int64_t right = left + across.step * (of_images ? across.cells : across.results);
  int i = 0;
  for (int64_t y = top; y < bottom; y += down.step) {
    const int64_t limit = 0 <= y && y < height ? width : 0;
    for (int64_t x = left; x < right; x += across.step) {
      visit(i++, 0 <= x && x < limit ? (first_row + y) * width + x : -1);
    }
  }
}

void WinogradLayer::FindCells(const float* images, int64_t tile, Cells& cells) const {
  ForEachCell(tile, /*of_images=*/true, [&](int i, int64_t pixel) {
    cells[i] = pixel < 0 ? zeros_.data() : images + pixel * depth_;
  });
}

bool WinogradLayer::WriteTile(const float* points, int64_t stride, int64_t tile, Stretch channels,
                              const Sink& sink) const {
  const auto& [bias, residual, low, high] = sink.epilogue;
  const int64_t width = channels.size();
  // For the results that are to be pooled, or are off the image.
  alignas(kCacheLine) std::array<float, ResultTile::kMostPixels * kGroup> aside;
  ResultTile to;
  to.bias = bias != nullptr ? bias + channels.begin : zeros_.data();
  to.adds = residual.data != nullptr;
  to.low = low;
  to.high = high;
  to.ahead = results_ahead_;
  ForEachCell(tile, /*of_images=*/false, [&](int i, int64_t pixel) {
    to.pixels[i] = pixel < 0 || layer_.pooling
                       ? &aside[i * width]
                       : sink.c.data + pixel * sink.c.row_stride + channels.begin;
    if (to.adds)
      to.terms[i] = pixel < 0 ? zeros_.data() : residual.data + pixel * columns_ + channels.begin;
  });
  const bool finite = transforms_.to_results(points, stride, width, to);
  for (int i = 0; sink.activation != nullptr && i < tiling_.down.results * tiling_.across.results;
       ++i)
    sink.activation(to.pixels[i], to.pixels[i], width, sink.alpha);
  if (layer_.pooling) Pool(aside.data(), tile, channels, sink.c);
  return finite;
}

void WinogradLayer::Pool(const float* results, int64_t tile, Stretch channels,
                         Strided<float> to) const {
  const int64_t height = layer_.pooling->height.output, width = layer_.pooling->width.output;
  const int64_t side = tiling_.across.results / 2, line = tile / tiling_.across.count;
  const int64_t top = line % tiling_.down.count * side, left = tile % tiling_.across.count * side;
  const int64_t across = channels.size(), down = 2 * side * across;
  const std::array<int64_t, 4> taps = {0, across, down, down + across};
  for (int64_t y = 0; y < std::min(side, height - top); ++y) {
    const int64_t first = (line / tiling_.down.count * height + top + y) * width + left;
    for (int64_t x = 0; x < std::min(side, width - left); ++x)
      pool_loops_.pool({results + 2 * (y * down + x * across), 1, 0, taps, across},
                       to.From(first + x, channels.begin).data);
  }
}

}  // namespace weir::cpu
