#include "weir/ops/cpu/quantized/integer_weights.h"

#include <cstring>
#include <string>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/fused/quantized.h"

namespace weir::cpu {
namespace {

// `packed` has `size` bytes of panels, and then just room for the offsets.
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

void IntegerWeights::PackPanel(const CentredWeights& weights, int64_t panel, int8_t* to,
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
  std::vector<int32_t> totals(width);
  std::vector<Quad> quads(width);
  for (int64_t step = 0; step < layout_.steps(); ++step) {
    const Rest place = {static_cast<int32_t>(step / layout_.quads),
                        static_cast<int32_t>(step % layout_.quads)};
    const int64_t start = int64_t{4} * place.quad;
    for (int64_t i = 0; i < std::min<int64_t>(4, length - start); ++i) {
      for (int64_t j = 0; j < end - first; ++j)
        totals[j] += quads[j][i] = weight(place.run * length + start + i, first + j);
    }
    for (int64_t left = 0; left < width; left += lanes) {
      std::vector<int8_t>& list = rests[left / lanes];
      for (int8_t* bytes = to + 4 * ((1 + step) * width + left);;) {
        bool more = false;
        for (int64_t j = 0; j < lanes; ++j)
          more |= TakeFrom(quads[left + j], loops_.saturates, bytes + 4 * j);
        if (!more) break;
        list.resize(list.size() + sizeof(place) + 4 * lanes);
        bytes = &list.back() + 1 - 4 * lanes;
        std::memcpy(bytes - sizeof(place), &place, sizeof(place));
      }
    }
  }
  std::memcpy(to, totals.data(), 4 * width);
}

Result<IntegerWeights> IntegerWeights::Pack(const Problem& problem, const PanelLayout& layout,
                                            const IntegerLoops& loops, ThreadPool& pool) {
  IntegerWeights packed(layout, loops);
  const Constant& values = *problem.input(kIntegerWeights).constant;
  const Constant& zeros = *problem.input(kIntegerWeightZeros).constant;
  const int64_t size = packed.OffsetOf(layout.panels());
  const auto make = [&](const Tensor& given) -> Result<Tensor> {
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> own_zeros, zeros.Load());
    std::vector<std::vector<int8_t>> rests(layout.panels() * loops.panel_vectors);
    const int64_t directory = (std::ssize(rests) + 1) * int64_t{sizeof(int64_t)};
    WEIR_ASSIGN_OR_RETURN(Tensor all, Allocate(HostMemory(), kInt8, {size + directory}));
    SplitByBytes(pool, layout.panels(), 16 * layout.steps() * layout.panel_width)
        .Run(pool, [&](int, int64_t begin, int64_t end) {
          for (int64_t panel = begin; panel < end; ++panel) {
            packed.PackPanel({given, *own_zeros}, panel,
                             static_cast<int8_t*>(all.mutable_data()) + packed.OffsetOf(panel),
                             std::span(rests).subspan(panel * loops.panel_vectors));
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
  const int8_t* data = all + OffsetOf(panel);
  const int64_t vectors = VectorsOf(panel), step_bytes = 4 * vectors * loops_.lanes;
  return {data,
          static_cast<int>(vectors),
          reinterpret_cast<const int64_t*>(all + OffsetOf(layout_.panels())) +
              panel * loops_.panel_vectors,
          all,
          reinterpret_cast<uintptr_t>(data) + step_bytes * (1 + layout_.steps()),
          static_cast<uintptr_t>(std::min(kCacheLine, Ceiling(step_bytes, tiles)))};
}

}  // namespace weir::cpu
