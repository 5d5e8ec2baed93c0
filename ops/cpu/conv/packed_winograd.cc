// Convolution with a constant filter, by one of the forms of Winograd's algorithm, and the choice
// among them. The filter is transformed once.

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
  // A block should have tiles enough to pay for reading the filter, unless that stays in L2.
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

// The filter at each point, and the products with it.
class TransformedLayer : public WinogradLayer {
 public:
  Status Prepare() {
    const std::string key = absl::StrCat(tiling_.Name(), " ", loops_.panel_width);
    WEIR_ASSIGN_OR_RETURN(filter_, problem_.input(1).constant->Derived(
                                       key, [&](const Tensor& taps) { return Transform(taps); }));
    return {};
  }

 protected:
  // A block has at most that many tiles. Its patches are [point][tile][channel], and so are the
  // products for one group of channels.
  TransformedLayer(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                   const WinogradForm& form, int64_t tiles)
      : WinogradLayer(problem, layer, pool, form),
        patch_stride_(tiles * depth_ + kSpare),
        product_stride_(tiles * kGroup + kSpare),
        taps_(layer.geometry.taps()),
        tiles_(OffsetsOf({{tiles, depth_}})),
        channels_(OffsetsOf({{depth_, 1}})) {}

  int64_t WidthFrom(int64_t first) const { return std::min(kGroup, columns_ - first); }

  void TransformPatches(const float* images, Stretch tiles, float* points) const {
    Cells cells;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, points += depth_) {
      FindCells(images, tile, cells);
      transforms_.from_patch(cells.data(), depth_, ahead_, points, patch_stride_);
    }
  }

  // For the group from channel `first` on.
  void Multiply(const float* patches, int64_t tiles, int64_t point, int64_t first,
                float* products) const {
    const int64_t width = loops_.panel_width;
    auto* weights = const_cast<float*>(static_cast<const float*>(filter_->data()));
    Panels panels = loops_.PanelsAt(weights + GroupOffset(first) + point * PointStride(first),
                                    depth_, RoundedUp(WidthFrom(first), width / 2));
    panels.next = panels.data + PointStride(first);
    loops_.multiply({patches + point * patch_stride_, std::span(tiles_).first(tiles), channels_,
                     /*dense=*/true},
                    panels, {}, {products + point * product_stride_, kGroup});
  }

  bool WriteTiles(const float* products, Stretch tiles, int64_t first, const Sink& sink) const {
    bool finite = true;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, products += kGroup)
      finite &= WriteTile(products, product_stride_, tile, {first, first + WidthFrom(first)}, sink);
    return finite;
  }

  const int64_t patch_stride_;  // From one point to the next.
  const int64_t product_stride_;

 private:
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
        const int64_t count = std::min(width, columns_ - left);
        std::array<float, kMostCells * kGroup / 2> padded{};  // For a panel that is not full.
        for (int64_t row = 0; row < depth_; ++row) {
          Cells taps;
          for (int tap = 0; tap < taps_; ++tap) {
            taps[tap] =
                static_cast<const float*>(filter.data()) + (tap * depth_ + row) * columns_ + left;
            if (count < width)
              taps[tap] = std::copy_n(taps[tap], count, &padded[tap * width]) - count;
          }
          transforms_.from_filter(taps.data(), width, panel + row * width, PointStride(first));
        }
      }
    });
    return packed;
  }

  const TileLoops loops_ = FindTileLoops();
  const int64_t taps_;
  const std::vector<int32_t> tiles_;
  const std::vector<int32_t> channels_;
  std::shared_ptr<const Tensor> filter_;
};

// A thread transforms a block of patches, and then for a group of channels at a time multiplies at
// each point and transforms back, so that the products never leave the cache.
class WinogradByBlocks final : public TransformedLayer {
 public:
  WinogradByBlocks(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                   const WinogradForm& form, const Grid& grid, const Cut& blocks)
      : TransformedLayer(problem, layer, pool, form, blocks.longest()),
        grid_(grid),
        blocks_(blocks.parts),
        groups_(Ceiling(grid_.columns.longest(), kGroup)) {
    needs_.scratch_bytes = grid_.tasks() * PartFloats() * sizeof(float);
  }

 private:
  int64_t PartFloats() const { return tiling_.points * (patch_stride_ + product_stride_); }

  // A piece is one group of channels of one block of a task.
  bool Convolve(const float* images, const Sink& sink, float* scratch) const override {
    std::atomic<bool> finite = true;
    const auto parts = static_cast<int>(grid_.tasks());
    Pieces::Share(pool_, parts, parts * blocks_ * groups_, [&](int part, Pieces& pieces) {
      float* const patches = scratch + part * PartFloats();
      float* const products = patches + tiling_.points * patch_stride_;
      Stretch transformed{};
      while (const std::optional<int64_t> piece = pieces.Next()) {
        const int64_t task = *piece / groups_ / blocks_;
        const Stretch tiles = grid_.RowsOf(task), columns = grid_.ColumnsOf(task);
        const Stretch block =
            Cut{tiles.size(), kTileRows, blocks_}[*piece / groups_ % blocks_] + tiles.begin;
        const int64_t first = columns.begin + *piece % groups_ * kGroup;
        if (first >= columns.end || block.size() == 0) continue;
        if (std::exchange(transformed, block) != block) TransformPatches(images, block, patches);
        for (int64_t point = 0; point < tiling_.points; ++point)
          Multiply(patches, block.size(), point, first, products);
        if (!WriteTiles(products, block, first, sink)) finite = false;
      }
    });
    return finite;
  }

  const Grid grid_;       // Tiles by output channels.
  const int64_t blocks_;  // In each task.
  const int64_t groups_;  // Likewise.
};

// With many threads, each would read the whole filter for a few tiles. Here they take the three
// stages together, and divide the products by their points, so that each weight is read once.
class WinogradByStages final : public TransformedLayer {
 public:
  WinogradByStages(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                   const WinogradForm& form, int parts)
      : TransformedLayer(problem, layer, pool, form, Tiling(layer.geometry, form).count),
        parts_(parts),
        groups_(Ceiling(columns_, kGroup)) {
    needs_.scratch_bytes =
        tiling_.points * (patch_stride_ + groups_ * product_stride_) * sizeof(float);
  }

 private:
  bool Convolve(const float* images, const Sink& sink, float* patches) const override {
    const int64_t tiles = tiling_.count, points = tiling_.points;
    const auto products = [&](int64_t group) {
      return patches + points * (patch_stride_ + group * product_stride_);
    };
    Pieces::ForEach(pool_, parts_, tiles, [&](int, int64_t tile) {
      TransformPatches(images, {tile, tile + 1}, patches + tile * depth_);
    });
    Pieces::ForEach(pool_, parts_, groups_ * points, [&](int, int64_t piece) {
      Multiply(patches, tiles, piece % points, piece / points * kGroup, products(piece / points));
    });
    std::atomic<bool> finite = true;
    Pieces::ForEach(pool_, parts_, tiles * groups_, [&](int, int64_t piece) {
      const int64_t tile = piece / groups_, group = piece % groups_;
      if (!WriteTiles(products(group) + tile * kGroup, {tile, tile + 1}, group * kGroup, sink))
        finite = false;
    });
    return finite;
  }

  const int parts_;
  const int64_t groups_;
};

// Whether a task would have too few tiles to pay for reading the filter.
bool GoesByStages(int64_t all_tiles, int64_t in_a_task) {
  return in_a_task < 18 && 2 * in_a_task < all_tiles;
}

Result<std::unique_ptr<Kernel>> PrepareForm(const Problem& problem, const PooledLayer& layer,
                                            ThreadPool& pool, const WinogradForm& form,
                                            const WinogradSchedule& schedule) {
  const Tiling tiling(layer.geometry, form);
  const int threads = ThreadsFor(tiling, layer.geometry, pool);
  const Grid grid = Shared(ResultsOf(tiling, layer.geometry), threads, schedule.split);
  std::unique_ptr<TransformedLayer> kernel;
  if (GoesByStages(tiling.count, grid.rows.longest())) {
    kernel = std::make_unique<WinogradByStages>(problem, layer, pool, form, threads);
  } else {
    kernel = std::make_unique<WinogradByBlocks>(
        problem, layer, pool, form, grid,
        Cut::AtMost(schedule.tiles, grid.rows.longest(), kTileRows));
  }
  WEIR_RETURN_IF_ERROR(kernel->Prepare());
  return kernel;
}

// Costs are in multiply-adds for each pair of channels. Each of the `weights` comes from memory,
// which takes longer beside wider vectors, and mostly while others are used.
double CostOf(double multiply_adds, int64_t weights) {
  constexpr double kCostPerLane = 1.5;
  const int64_t lanes = FindTileLoops().panel_width / 2;
  return std::hypot(multiply_adds, kCostPerLane * static_cast<double>(weights * lanes));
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
constexpr SearchSpace kWinogradSpaces[] = {{"weir:winograd_2x2", 2, kWinogradParameters},
                                           {"weir:winograd_3x3", 2, kWinogradParameters},
                                           {"weir:winograd_4x4", 2, kWinogradParameters},
                                           {"weir:winograd_6x6", 2, kWinogradParameters}};

Candidate CandidateFor(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                       const WinogradForm& form) {
  constexpr int64_t kMostPatchFloats = 1 << 20;  // More would leave any L2 cache.
  const WindowGeometry& geometry = layer.geometry;
  const Tiling tiling(geometry, form);
  const auto takes =
      [tasks = TaskSizesOf(ResultsOf(tiling, geometry), ThreadsFor(tiling, geometry, pool)),
       count = tiling.count, patch = tiling.points * geometry.in_channels](const Setting& setting) {
        const int tiles = setting[0];
        const std::optional<TaskSize>& task = tasks[setting[1]];
        if (task && GoesByStages(count, task->rows))
          return tiles == kBlockTiles[0];  // It has no blocks.
        return task && IsDistinct(kBlockTiles, tiles, task->rows) &&
               tiles * patch <= kMostPatchFloats;
      };
  const auto prepare = [&, layer, form](const WinogradSchedule& schedule) {
    return PrepareForm(problem, layer, pool, form, schedule);
  };
  const WinogradSchedule ruled = WinogradSchedule::ByRule(tiling, geometry);
  if (form.axes != 2 || form.taps != 3) return {tiling.Name(), [=] { return prepare(ruled); }};
  return Tunable(*std::ranges::find(kWinogradSpaces, tiling.Name(), &SearchSpace::kernel), takes,
                 prepare, ruled, WinogradSchedule::Of);
}

void OfferPacked(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<PooledLayer> layer = PooledLayer::Of(problem);
  if (!layer || !WinogradLayer::Takes(layer->geometry)) return;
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
    candidate.cost = Cost::kUnsuited;
    candidate.shortcut = true;
    candidates.push_back(std::move(candidate));
  };
  for (const WinogradForm& form : kWinogradForms) {
    if (Tiling::Fits(*layer, form))
      offer(CandidateFor(problem, *layer, pool, form), CostOf(geometry, form));
  }
  constexpr int64_t kFewTiles = 16;  // Each thread keeps all their patches.
  if (const Tiling tiling(geometry, kFewTilesForm);
      Tiling::Fits(*layer, kFewTilesForm) && SuitsWinograd(geometry) && tiling.count <= kFewTiles)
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
