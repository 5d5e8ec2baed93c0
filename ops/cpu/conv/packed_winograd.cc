// Convolution with a constant filter, by one of the forms of Winograd's algorithm. The filter is
// transformed once. A thread transforms a block of patches, and then for a few output channels at a
// time multiplies at each point and transforms back, so that the products never leave the cache.

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/conv/winograd_layer.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/blocking.h"
#include "weir/ops/cpu/gemm/pieces.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

// A spare line after each point keeps the points from falling into the same sets of the cache.
constexpr int64_t kSpare = WinogradLoops::kChannelUnit;

// Tiles by output channels, and the threads that are worth waking for them.
Grid ResultsOf(const Tiling& tiling, const WindowGeometry& geometry) {
  return {{tiling.count, 1}, {geometry.out_channels, WinogradLayer::kGroup}};
}
int ThreadsFor(const Tiling& tiling, const WindowGeometry& geometry, const ThreadPool& pool) {
  return WorkSplit(pool, tiling.count * geometry.out_channels,
                   Ceiling(kGrainWork, tiling.points * geometry.in_channels))
      .parts();
}

struct WinogradSchedule {
  // A block should have tiles enough to pay for reading the filter, the more so if it is too large
  // for the caches.
  static WinogradSchedule ByRule(const Tiling& tiling, const WindowGeometry& geometry) {
    const int64_t weights = tiling.points * geometry.in_channels * geometry.out_channels;
    return {tiling.down.cells == 1 || tiling.across.cells == 1 ? 108
            : weights <= 160 << 10                             ? 24
                                                               : 54};
  }
  static WinogradSchedule Of(const Setting& setting) {
    return {setting[0], static_cast<Split>(setting[1])};
  }

  int64_t tiles;  // The most in a block.
  Split split = Split::kGrid;
};

class PackedWinograd final : public WinogradLayer {
 public:
  PackedWinograd(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                 const WinogradForm& form, const WinogradSchedule& schedule)
      : WinogradLayer(problem, layer, pool, form),
        taps_(layer.geometry.taps()),
        grid_(Shared(ResultsOf(tiling_, layer.geometry), ThreadsFor(tiling_, layer.geometry, pool),
                     schedule.split)),
        blocks_(Cut::AtMost(schedule.tiles, grid_.rows.longest(), kTileRows)),
        groups_(Ceiling(grid_.columns.longest(), kGroup)),
        tiles_(OffsetsOf({{blocks_.longest(), depth_}})),
        channels_(OffsetsOf({{depth_, 1}})),
        patch_stride_(blocks_.longest() * depth_ + kSpare),
        product_stride_(blocks_.longest() * kGroup + kSpare) {
    needs_.scratch_bytes = grid_.tasks() * PartFloats() * sizeof(float);
  }

  Status Prepare() {
    const std::string key = absl::StrCat(tiling_.Name(), " ", loops_.panel_width);
    WEIR_ASSIGN_OR_RETURN(filter_, problem_.input(1).constant->Derived(
                                       key, [&](const Tensor& taps) { return Transform(taps); }));
    return {};
  }

 private:
  int64_t PartFloats() const { return tiling_.points * (patch_stride_ + product_stride_); }
  int64_t WidthFrom(int64_t first) const { return std::min(kGroup, columns_ - first); }

  // The filter lies in the order in which it is read: by group of channels, and then by point.
  int64_t PointStride(int64_t first) const {
    return loops_.PackedSize(depth_, WidthFrom(first)) + kSpare;
  }
  int64_t GroupOffset(int64_t first) const {
    return first / kGroup * tiling_.points * PointStride(0);
  }

  Result<Tensor> Transform(const Tensor& filter) const {
    const int64_t groups = Ceiling(columns_, kGroup), last = (groups - 1) * kGroup;
    const int64_t size = GroupOffset(last) + tiling_.points * PointStride(last);
    WEIR_ASSIGN_OR_RETURN(Tensor packed, Allocate(HostMemory(), kFloat32, {size}));
    const int64_t width = loops_.panel_width;
    const WorkSplit split = SplitByBytes(pool_, Ceiling(columns_, width),
                                         tiling_.points * depth_ * width * sizeof(float));
    split.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t left = begin * width; left < end * width; left += width) {
        const int64_t first = left / kGroup * kGroup;
        float* panel = static_cast<float*>(packed.mutable_data()) + GroupOffset(first) +
                       (left - first) * depth_;
        for (int64_t row = 0; row < depth_; ++row) {
          Cells taps;
          for (int tap = 0; tap < taps_; ++tap) {
            taps[tap] =
                static_cast<const float*>(filter.data()) + (tap * depth_ + row) * columns_ + left;
          }
          transforms_.from_filter(taps.data(), std::min(width, columns_ - left),
                                  panel + row * width, PointStride(first));
        }
      }
    });
    return packed;
  }

  // A piece is one group of channels of one block of a task.
  bool Convolve(const float* images, const Sink& sink, float* scratch) const override {
    std::atomic<bool> finite = true;
    const auto parts = static_cast<int>(grid_.tasks());
    Pieces::Share(pool_, parts, parts * blocks_.parts * groups_, [&](int part, Pieces& pieces) {
      float* const patches = scratch + part * PartFloats();
      float* const products = patches + tiling_.points * patch_stride_;
      Stretch transformed{};
      while (const std::optional<int64_t> piece = pieces.Next()) {
        const int64_t task = *piece / groups_ / blocks_.parts;
        const Stretch tiles = grid_.RowsOf(task), columns = grid_.ColumnsOf(task);
        const Stretch block =
            Cut{tiles.size(), kTileRows, blocks_.parts}[*piece / groups_ % blocks_.parts] +
            tiles.begin;
        const int64_t first = columns.begin + *piece % groups_ * kGroup;
        if (first >= columns.end || block.size() == 0) continue;
        if (std::exchange(transformed, block) != block) TransformPatches(images, block, patches);
        Multiply(patches, block.size(), first, products);
        for (int64_t i = 0; i < block.size(); ++i) {
          if (!WriteTile(products + i * kGroup, product_stride_, block.begin + i,
                         {first, first + WidthFrom(first)}, sink))
            finite = false;
        }
      }
    });
    return finite;
  }

  void TransformPatches(const float* images, Stretch block, float* points) const {
    Cells cells;
    for (int64_t tile = block.begin; tile < block.end; ++tile, points += depth_) {
      FindCells(images, tile, cells);
      transforms_.from_patch(cells.data(), depth_, tiling_.across.FirstResult(1) * depth_, points,
                             patch_stride_);
    }
  }

  void Multiply(const float* patches, int64_t tiles, int64_t first, float* products) const {
    auto* weights = const_cast<float*>(static_cast<const float*>(filter_->data()));
    Panels panels = loops_.PanelsAt(weights + GroupOffset(first), depth_, WidthFrom(first));
    for (int64_t p = 0; p < tiling_.points; ++p, panels.data += PointStride(first)) {
      panels.next = panels.data + PointStride(first);
      loops_.multiply(
          {patches + p * patch_stride_, std::span(tiles_).first(tiles), channels_, /*dense=*/true},
          panels, {}, {products + p * product_stride_, kGroup});
    }
  }

  const TileLoops loops_ = FindTileLoops();
  const int64_t taps_;
  const Grid grid_;       // Tiles by output channels.
  const Cut blocks_;      // Of the tiles of the largest task.
  const int64_t groups_;  // Of its channels.
  const std::vector<int32_t> tiles_;
  const std::vector<int32_t> channels_;
  const int64_t patch_stride_;  // From one point to the next.
  const int64_t product_stride_;
  std::shared_ptr<const Tensor> filter_;
};

// Costs are in multiply-adds for each pair of channels. Each of the `weights` comes from memory,
// which takes longer beside wider vectors, and mostly while others are used.
double CostOf(double multiply_adds, int64_t weights) {
  constexpr double kCostPerLane = 1.5;
  return std::hypot(multiply_adds,
                    kCostPerLane * static_cast<double>(weights * FindTileLoops().panel_width / 2));
}

// A transform costs about as much as a few more channels on its other side, and more for a larger
// tile.
double CostOf(const WindowGeometry& geometry, const WinogradForm& form) {
  const Tiling tiling(geometry, form);
  const double channels = form.axes * form.cells();
  const double transforms = channels / static_cast<double>(geometry.in_channels) +
                            channels / static_cast<double>(geometry.out_channels);
  const double misses = tiling.points == kMostCells ? 1.1 : 1;  // Its blocks overflow L2.
  return misses * CostOf(static_cast<double>(tiling.points * tiling.count) * (1 + transforms),
                         tiling.points);
}

double CostOfFewTiles(const WindowGeometry& geometry) {
  const FewTilesLoop loop = FindFewTilesLoop();
  const int64_t teams = Ceiling(Tiling(geometry, kFewTilesForm).count, loop.tiles);
  return CostOf(static_cast<double>(teams * loop.cost), geometry.taps());
}

constexpr int kBlockTiles[] = {6, 12, 18, 24, 36, 54, 72, 108, 144};
constexpr TuningParameter kWinogradParameters[] = {{"tiles", kBlockTiles},
                                                   SplitsUpTo(Split::kColumns)};

// Those of 3x3 filters.
constexpr SearchSpace kWinogradSpaces[] = {{"weir:winograd_2x2", 1, kWinogradParameters},
                                           {"weir:winograd_3x3", 1, kWinogradParameters},
                                           {"weir:winograd_4x4", 1, kWinogradParameters},
                                           {"weir:winograd_6x6", 1, kWinogradParameters}};

Candidate CandidateFor(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                       const WinogradForm& form) {
  constexpr int64_t kMostPatchFloats = 1 << 20;  // More would leave any L2 cache.
  const WindowGeometry& geometry = layer.geometry;
  const Tiling tiling(geometry, form);
  const auto takes = [tasks = TaskSizesOf(ResultsOf(tiling, geometry),
                                          ThreadsFor(tiling, geometry, pool)),
                      patch = tiling.points * geometry.in_channels](const Setting& setting) {
    const int tiles = setting[0];
    const std::optional<TaskSize>& task = tasks[setting[1]];
    return task && IsDistinct(kBlockTiles, tiles, task->rows) && tiles * patch <= kMostPatchFloats;
  };
  const auto prepare = [&, layer,
                        form](const WinogradSchedule& schedule) -> Result<std::unique_ptr<Kernel>> {
    auto kernel = std::make_unique<PackedWinograd>(problem, layer, pool, form, schedule);
    WEIR_RETURN_IF_ERROR(kernel->Prepare());
    return kernel;
  };
  const WinogradSchedule ruled = WinogradSchedule::ByRule(tiling, geometry);
  if (!SuitsWinograd(geometry)) return {tiling.Name(), [=] { return prepare(ruled); }};
  return Tunable(*std::ranges::find(kWinogradSpaces, tiling.Name(), &SearchSpace::kernel), takes,
                 prepare, ruled, WinogradSchedule::Of);
}

void OfferPacked(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<PooledLayer> layer = PooledLayer::Of(problem);
  if (!layer || layer->geometry.groups != 1 || !AllowsWinograd(layer->geometry)) return;
  const WindowGeometry& geometry = layer->geometry;
  // It must be clearly faster, to be worth its larger weights and its rounding.
  double least =
      0.9 * CostOf(static_cast<double>(geometry.taps() * geometry.batch * geometry.out_pixels()),
                   geometry.taps());
  const size_t before = candidates.size();
  std::optional<size_t> best;
  const auto offer = [&](Candidate candidate, double cost) {
    if (cost < least) {
      least = cost;
      best = candidates.size();
    }
    candidates.emplace_back(std::move(candidate)).cost = Cost::kUnsuited;
  };
  for (const WinogradForm& form : kWinogradForms) {
    if (Tiling::Fits(*layer, form))
      offer(CandidateFor(problem, *layer, pool, form), CostOf(geometry, form));
  }
  constexpr int64_t kFewTiles = 16;  // Each thread keeps all their patches.
  if (const Tiling tiling(geometry, kFewTilesForm);
      Tiling::Fits(*layer, kFewTilesForm) && tiling.count <= kFewTiles)
    offer({"weir:winograd_few_tiles",
           [&, layer = *layer] { return PrepareFewTiles(problem, layer, pool); }},
          CostOfFewTiles(geometry));
  if (best) candidates[*best].cost = Cost::kPackedShortcut;
  // Or else an unsuited form would take the group, only because it can pool.
  if (!best && layer->pooling) candidates.resize(before);
}

constexpr CpuKernels kPackedWinogradRows[] = {{"Conv2D", OfferPacked, true}};

}  // namespace

std::span<const CpuKernels> PackedWinogradKernels() { return kPackedWinogradRows; }

}  // namespace weir::cpu
