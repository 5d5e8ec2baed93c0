#include "weir/ops/cpu/quantized/integer_weights.h"

#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/fused/quantized.h"

namespace weir::cpu {
namespace {

// The most quads whose weights seldom exceed their Room, going by the spread of some rows' weights.
int64_t BatchFor(const auto& weight, int64_t rows, Stretch columns) {
  constexpr int64_t kSampledRows = 64;
  int64_t squares = 0, count = 0;
  for (int64_t row = 0; row < rows; row += Ceiling(rows, kSampledRows), count += columns.size()) {
    for (int64_t j = columns.begin; j < columns.end; ++j)
      squares += int64_t{weight(row, j)} * weight(row, j);
  }
  const double spread = std::sqrt(static_cast<double>(squares) / static_cast<double>(count));
  // Fitted to the time of trained networks. A sum of n weights grows a little more slowly than n.
  return static_cast<int64_t>(std::clamp(std::pow(40 / spread, 1.35), 1.0, 32.0));
}

void AddRests(const Rest& place, std::span<Quad> quads, bool saturates,
              std::vector<int8_t>& rests) {
  for (bool more = true; std::exchange(more, false);) {
    rests.resize(rests.size() + sizeof(place) + 4 * quads.size());
    int8_t* to = &rests.back() + 1 - 4 * quads.size();
    std::memcpy(to - sizeof(place), &place, sizeof(place));
    for (size_t j = 0; j < quads.size(); ++j) more |= Room().Take(quads[j], saturates, to + 4 * j);
  }
}

// `packed` has `size` bytes of panels and batches, and then just room for the offsets.
Result<Tensor> WithRests(Tensor packed, int64_t size,
                         const std::vector<std::vector<int8_t>>& rests) {
  std::vector<int64_t> offsets = {packed.num_elements()};
  for (const std::vector<int8_t>& list : rests)
    offsets.push_back(offsets.back() + std::ssize(list));
  if (offsets.back() != offsets.front()) {
    WEIR_ASSIGN_OR_RETURN(Tensor longer, Allocate(HostMemory(), kInt8, {offsets.back()}));
    std::memcpy(longer.mutable_data(), packed.data(), size);
    packed = std::move(longer);
  }
  auto* to = static_cast<int8_t*>(packed.mutable_data());
  std::memcpy(to + size, offsets.data(), offsets.front() - size);
  for (size_t i = 0; i < rests.size(); ++i) std::ranges::copy(rests[i], to + offsets[i]);
  return packed;
}

}  // namespace

PanelLayout::PanelLayout(const WindowGeometry& geometry, const IntegerLoops& loops)
    : panel_width(loops.lanes * loops.panel_vectors) {
  const int64_t own_columns = geometry.out_channels / geometry.groups;
  for (int64_t count = 2; count * own_columns <= loops.lanes; ++count) {
    if (geometry.groups % count == 0) merged = count;
  }
  groups = geometry.groups / merged;
  channels = geometry.in_channels / groups;
  columns = own_columns * merged;
  cells = groups == 1 && geometry.width.dilation == 1 ? geometry.width.size : 1;
  runs = geometry.taps() / cells;
  quads = Ceiling(cells * channels, 4);
  panels_in_group = Ceiling(columns, panel_width);
}

Stretch PanelLayout::ColumnsOf(int64_t panel) const {
  const int64_t first = panel % panels_in_group * panel_width;
  return Stretch{first, std::min(first + panel_width, columns)} + panel / panels_in_group * columns;
}

IntegerWeights::IntegerWeights(const PanelLayout& layout, const IntegerLoops& loops)
    : layout_(layout), loops_(loops) {}

int64_t IntegerWeights::OffsetOf(int64_t panel) const {
  const int64_t before =
      panel / layout_.panels_in_group * RoundedUp(layout_.columns, loops_.lanes) +
      panel % layout_.panels_in_group * layout_.panel_width;
  return before * 4 * (1 + layout_.steps());
}

int64_t IntegerWeights::PackPanel(const CentredWeights& weights, int64_t panel, int8_t* to,
                                  std::span<std::vector<int8_t>> rests) const {
  const auto [first, end] = layout_.ColumnsOf(panel);
  const int64_t lanes = loops_.lanes, width = VectorsOf(panel) * lanes;
  const int64_t length = layout_.cells * layout_.channels;
  const int64_t own_channels = layout_.channels / layout_.merged,
                own_columns = layout_.columns / layout_.merged;
  const auto weight = [&](int64_t row, int64_t column) {
    if (layout_.merged == 1) return weights(row, column);
    const bool own = row / own_channels % layout_.merged == column / own_columns % layout_.merged;
    return own ? weights(row / layout_.channels * own_channels + row % own_channels, column) : 0;
  };
  const int64_t batch =
      loops_.saturates ? BatchFor(weight, layout_.runs * length, {first, end}) : 1;
  std::vector<int32_t> totals(width);
  std::vector<Quad> quads(width);
  std::vector<Room> rooms(width);
  for (int64_t step = 0; step < layout_.steps(); ++step) {
    const Rest place = {static_cast<int32_t>(step / layout_.quads),
                        static_cast<int32_t>(step % layout_.quads)};
    const int64_t start = int64_t{4} * place.quad;
    for (int64_t i = 0; i < std::min<int64_t>(4, length - start); ++i) {
      for (int64_t j = 0; j < end - first; ++j)
        totals[j] += quads[j][i] = weight(place.run * length + start + i, first + j);
    }
    if (loops_.saturates && place.quad % batch == 0) std::ranges::fill(rooms, Room());
    for (int64_t left = 0; left < width; left += lanes) {
      bool more = false;
      for (int64_t j = left; j < left + lanes; ++j)
        more |= rooms[j].Take(quads[j], loops_.saturates, to + 4 * ((1 + step) * width + j));
      if (more)
        AddRests(place, std::span(quads).subspan(left, lanes), loops_.saturates,
                 rests[left / lanes]);
    }
  }
  std::memcpy(to, totals.data(), 4 * width);
  return batch;
}

Result<IntegerWeights> IntegerWeights::Pack(const Problem& problem, const PanelLayout& layout,
                                            const IntegerLoops& loops, ThreadPool& pool) {
  IntegerWeights packed(layout, loops);
  const Constant& values = *problem.input(kIntegerWeights).constant;
  const Constant& zeros = *problem.input(kIntegerWeightZeros).constant;
  const int64_t batches = packed.OffsetOf(layout.panels()),
                size = batches + RoundedUp(layout.panels(), 8);
  const auto make = [&](const Tensor& given) -> Result<Tensor> {
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> own_zeros, zeros.Load());
    std::vector<std::vector<int8_t>> rests(layout.panels() * loops.panel_vectors);
    const int64_t directory = (std::ssize(rests) + 1) * int64_t{sizeof(int64_t)};
    WEIR_ASSIGN_OR_RETURN(Tensor all, Allocate(HostMemory(), kInt8, {size + directory}));
    SplitByBytes(pool, layout.panels(), 16 * layout.steps() * layout.panel_width)
        .Run(pool, [&](int, int64_t begin, int64_t end) {
          for (int64_t panel = begin; panel < end; ++panel) {
            static_cast<int8_t*>(all.mutable_data())[batches + panel] = static_cast<int8_t>(
                packed.PackPanel({given, *own_zeros}, panel,
                                 static_cast<int8_t*>(all.mutable_data()) + packed.OffsetOf(panel),
                                 std::span(rests).subspan(panel * loops.panel_vectors)));
          }
        });
    return WithRests(std::move(all), size, rests);
  };
  std::string key = absl::StrCat("integer panels ", layout.panel_width, " ", loops.saturates, " ",
                                 layout.groups, " ", layout.merged, " ", layout.cells, " ");
  zeros.AppendIdentity(key);
  WEIR_ASSIGN_OR_RETURN(packed.packed_, values.Derived(key, make));
  return packed;
}

BytePanel IntegerWeights::PanelFor(int64_t panel, int64_t tiles) const {
  const auto* all = static_cast<const int8_t*>(packed_->data());
  const int8_t *data = all + OffsetOf(panel), *batches = all + OffsetOf(layout_.panels());
  const int64_t vectors = VectorsOf(panel), step_bytes = 4 * vectors * loops_.lanes;
  return {data,
          static_cast<int>(vectors),
          batches[panel],
          reinterpret_cast<const int64_t*>(batches + RoundedUp(layout_.panels(), 8)) +
              panel * loops_.panel_vectors,
          all,
          reinterpret_cast<uintptr_t>(data) + step_bytes * (1 + layout_.steps()),
          static_cast<uintptr_t>(std::min(kCacheLine, Ceiling(step_bytes, tiles)))};
}

}  // namespace weir::cpu
