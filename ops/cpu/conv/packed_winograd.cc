// Convolution with a constant filter, by one of the forms of Winograd's algorithm. The filter is
// transformed once. A thread transforms a block of patches, and then for a few output channels at a
// time multiplies at each point and transforms back, so that the products never leave the cache.

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/conv/packed_convolution.h"
#include "weir/ops/cpu/conv/tiled_kernel.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/blocking.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/winograd_loops.h"

namespace weir::cpu {
namespace {

constexpr int64_t kGroup = 64;  // The output channels that are done together.
// A spare line after each point keeps the points from falling into the same sets of the cache.
constexpr int64_t kSpare = WinogradLoops::kChannelUnit;

// The tiles along one axis. With a dilation, that many of them are interleaved.
struct AxisTiling {
  AxisTiling(const Sweep& axis, const WinogradForm& form)
      : results(axis.size == 1 ? 1 : form.results),
        cells(static_cast<int>(results + axis.size - 1)),
        step(axis.size == 1 ? 1 : axis.dilation),
        count(Ceiling(axis.output, step * results) * step) {}

  int64_t FirstResult(int64_t tile) const {
    return step == 1 ? tile * results : tile / step * step * results + tile % step;
  }

  // The point at which the polynomials are evaluated at 1.
  int point_of_ones() const { return cells == 1 ? 0 : 1; }

  int results;
  int cells;
  int64_t step;
  int64_t count;
};

// The tiles of a whole batch of results, in row-major order.
struct Tiling {
  static bool Fits(const WindowGeometry& geometry, const WinogradForm& form) {
    const auto [shorter, longer] = std::minmax(geometry.height.size, geometry.width.size);
    // A dilation beyond the size of the results would make tiles that have none.
    const auto is_dense = [](const Sweep& axis) {
      return axis.size == 1 || axis.dilation <= axis.output;
    };
    return longer == form.taps && shorter == (form.axes == 2 ? form.taps : 1) &&
           is_dense(geometry.height) && is_dense(geometry.width);
  }

  Tiling(const WindowGeometry& geometry, const WinogradForm& form)
      : down(geometry.height, form),
        across(geometry.width, form),
        points(int64_t{down.cells} * across.cells),
        count(geometry.batch * down.count * across.count) {}

  std::string Name() const {
    return absl::StrCat("weir:winograd_", down.results, "x", across.results);
  }

  // Tiles by output channels, and the threads that are worth waking for them.
  Grid Results(const WindowGeometry& geometry) const {
    return {{count, 1}, {geometry.out_channels, kGroup}};
  }
  int Threads(const WindowGeometry& geometry, const ThreadPool& pool) const {
    return WorkSplit(pool, count * geometry.out_channels,
                     Ceiling(kGrainWork, points * geometry.in_channels))
        .parts();
  }

  AxisTiling down;
  AxisTiling across;
  int64_t points;
  int64_t count;
};

struct WinogradSchedule {
  static WinogradSchedule Of(const Setting& setting) {
    return {setting[0], static_cast<Split>(setting[1])};
  }

  int64_t tiles = 36;  // The most in a block, which should be enough to pay for reading the filter.
  Split split = Split::kGrid;
};

class PackedWinograd final : public TiledKernel {
 public:
  PackedWinograd(const Problem& problem, const Layer& layer, ThreadPool& pool,
                 const WinogradForm& form, const WinogradSchedule& schedule)
      : TiledKernel(problem, pool),
        problem_(problem),
        layer_(layer),
        tiling_(geometry_, form),
        transforms_(FindForwardTransforms(form)),
        depth_(geometry_.in_channels),
        columns_(geometry_.out_channels),
        grid_(Shared(tiling_.Results(geometry_), tiling_.Threads(geometry_, pool), schedule.split)),
        block_(std::min(schedule.tiles, grid_.rows.longest())),
        tiles_(OffsetsOf({{block_, depth_}})),
        channels_(OffsetsOf({{depth_, 1}})),
        patch_stride_(block_ * depth_ + kSpare),
        product_stride_(block_ * kGroup + kSpare),
        patches_(Reserve(tiling_.points * patch_stride_, static_cast<int>(grid_.tasks()))),
        products_(Reserve(tiling_.points * product_stride_, static_cast<int>(grid_.tasks()))),
        discarded_(Reserve(kGroup, static_cast<int>(grid_.tasks()))),
        zeros_(std::max(depth_, kGroup)) {
    needs_.unread_inputs = {1};
    needs_.overwritten_input = layer.ending.Overwritten(/*residual_too=*/false);
  }

  Status Prepare() {
    const std::string key = absl::StrCat(tiling_.Name(), " ", loops_.panel_width);
    WEIR_ASSIGN_OR_RETURN(filter_, problem_.input(1).constant->Derived(
                                       key, [&](const Tensor& taps) { return Transform(taps); }));
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const Sink sink = layer_.ending.In(args);
    std::atomic<bool> finite = true;
    pool_.ParallelFor(static_cast<int>(grid_.tasks()), [&](int task) {
      const Stretch tiles = grid_.RowsOf(task), columns = grid_.ColumnsOf(task);
      const Cut blocks = Cut::AtMost(RoundedUp(block_, kTileRows), tiles.size(), kTileRows);
      for (int64_t i = 0; i < blocks.parts; ++i) {
        const Stretch block = blocks[i] + tiles.begin;
        TransformPatches(args, task, block);
        for (int64_t first = columns.begin; first < columns.end; first += kGroup) {
          Multiply(args, task, block.size(), first, sink.From(0, first).epilogue.bias);
          if (!WriteTiles(args, task, block, first, sink)) finite = false;
        }
      }
    });
    return finite ? Status() : RunDirectly(args);
  }

 private:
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
          std::array<const float*, WinogradLoops::kPoints> taps;
          for (int tap = 0; tap < geometry_.taps(); ++tap) {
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

  // Calls visit(i, pixel) for each of one tile's cells in the images, or in the results. The pixel
  // is counted through the batch, and is negative off the image.
  void ForEachCell(int64_t tile, bool of_images, const auto& visit) const {
    const Sweep &rows = geometry_.height, &columns = geometry_.width;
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

  void TransformPatches(const KernelArgs& args, int task, Stretch block) const {
    std::array<const float*, WinogradLoops::kPoints> cells;
    float* points = patches_.In(args, task);
    for (int64_t tile = block.begin; tile < block.end; ++tile, points += depth_) {
      ForEachCell(tile, /*of_images=*/true, [&](int i, int64_t pixel) {
        cells[i] = pixel < 0 ? zeros_.data() : args.input<float>(0) + pixel * depth_;
      });
      transforms_.from_patch(cells.data(), depth_, points, patch_stride_);
    }
  }

  void Multiply(const KernelArgs& args, int task, int64_t tiles, int64_t first,
                const float* bias) const {
    auto* weights = const_cast<float*>(static_cast<const float*>(filter_->data()));
    Panels panels = loops_.PanelsAt(weights + GroupOffset(first), depth_, WidthFrom(first));
    for (int64_t p = 0; p < tiling_.points; ++p, panels.data += PointStride(first)) {
      panels.next = panels.data + PointStride(first);
      // What is added at this point goes to a whole tile.
      const bool biased =
          p == tiling_.down.point_of_ones() * tiling_.across.cells + tiling_.across.point_of_ones();
      loops_.multiply(
          {patches_.In(args, task) + p * patch_stride_, std::span(tiles_).first(tiles), channels_,
           /*dense=*/true},
          panels, {.bias = biased ? bias : nullptr},
          {products_.In(args, task) + p * product_stride_, kGroup});
    }
  }

  // Returns whether all the sums were finite.
  bool WriteTiles(const KernelArgs& args, int task, Stretch block, int64_t first,
                  const Sink& sink) const {
    const auto& [bias, residual, low, high] = sink.epilogue;
    const float* points = products_.In(args, task);
    bool finite = true;
    for (int64_t tile = block.begin; tile < block.end; ++tile, points += kGroup) {
      ResultTile to{.adds = residual.data != nullptr, .low = low, .high = high};
      ForEachCell(tile, /*of_images=*/false, [&](int i, int64_t pixel) {
        to.pixels[i] =
            pixel < 0 ? discarded_.In(args, task) : sink.c.data + pixel * sink.c.row_stride + first;
        if (to.adds)
          to.terms[i] = pixel < 0 ? zeros_.data() : residual.data + pixel * columns_ + first;
      });
      finite &= transforms_.to_results(points, product_stride_, WidthFrom(first), to);
      for (int i = 0;
           sink.activation != nullptr && i < tiling_.down.results * tiling_.across.results; ++i) {
        sink.activation(to.pixels[i], to.pixels[i], WidthFrom(first), sink.alpha);
      }
    }
    return finite;
  }

  // The transforms spread a NaN or an infinity over its whole tile. That is rare, so nothing is
  // prepared for it, and the filter is not kept in a second form.
  Status RunDirectly(const KernelArgs& args) const {
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> direct,
                          PrepareDirectLayer(problem_, layer_, pool_));
    const Shape bytes{static_cast<int64_t>(direct->needs().scratch_bytes)};
    WEIR_ASSIGN_OR_RETURN(Tensor scratch, Allocate(HostMemory(), kUInt8, bytes));
    return direct->Run({args.inputs, args.outputs, scratch.mutable_data()});
  }

  const Problem problem_;
  const Layer layer_;
  const Tiling tiling_;
  const ForwardTransforms transforms_;
  const int64_t depth_;    // The channels of the images.
  const int64_t columns_;  // Those of the results.
  const Grid grid_;        // Tiles by output channels.
  const int64_t block_;    // The most tiles in one.
  const std::vector<int32_t> tiles_;
  const std::vector<int32_t> channels_;
  const int64_t patch_stride_;  // From one point to the next.
  const int64_t product_stride_;
  const Buffer patches_;
  const Buffer products_;
  const Buffer discarded_;
  const std::vector<float> zeros_;
  std::shared_ptr<const Tensor> filter_;
};

// Costs are in multiply-adds for each pair of channels. A weight comes from memory, partly while
// others are used, and a transform costs about as much as a few more channels on its other side.
constexpr double kCostOfWeight = 8;
constexpr double kCostOfTransform = 12;

double CostOf(const WindowGeometry& geometry, const WinogradForm& form) {
  const Tiling tiling(geometry, form);
  const double transforms = kCostOfTransform / static_cast<double>(geometry.in_channels) +
                            kCostOfTransform / static_cast<double>(geometry.out_channels);
  return static_cast<double>(tiling.points) *
         (static_cast<double>(tiling.count) * (1 + transforms) + kCostOfWeight);
}

constexpr int kBlockTiles[] = {6, 12, 18, 24, 36, 54, 72, 108, 144};
constexpr TuningParameter kWinogradParameters[] = {{"tiles", kBlockTiles},
                                                   SplitsUpTo(Split::kColumns)};
constexpr SearchSpace kSmallTiles = {"weir:winograd_2x2", 1, kWinogradParameters};
constexpr SearchSpace kLargeTiles = {"weir:winograd_4x4", 1, kWinogradParameters};

Candidate CandidateFor(const Problem& problem, const Layer& layer, ThreadPool& pool,
                       const WinogradForm& form) {
  constexpr int64_t kMostPatchFloats = 1 << 20;  // More would leave any L2 cache.
  const WindowGeometry& geometry = layer.geometry;
  const Tiling tiling(geometry, form);
  const auto takes = [tasks = TaskSizesOf(tiling.Results(geometry), tiling.Threads(geometry, pool)),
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
  // The tuner's profiles know only these two.
  if (!SuitsWinograd(geometry))
    return {tiling.Name(), [=] { return prepare({.tiles = form.axes == 1 ? 72 : 36}); }};
  return Tunable(form.results == 2 ? kSmallTiles : kLargeTiles, takes, prepare, WinogradSchedule(),
                 WinogradSchedule::Of);
}

void OfferPacked(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<Layer> layer = Layer::Of(problem, problem.operations);
  if (!layer || layer->geometry.groups != 1 || !AllowsWinograd(layer->geometry)) return;
  const WindowGeometry& geometry = layer->geometry;
  // It must be clearly faster, to be worth its larger weights and its rounding.
  double least = 0.8 * static_cast<double>(geometry.taps()) *
                 (static_cast<double>(geometry.batch * geometry.out_pixels()) + kCostOfWeight);
  std::optional<size_t> best;
  for (const WinogradForm& form : kWinogradForms) {
    if (!Tiling::Fits(geometry, form)) continue;
    if (const double cost = CostOf(geometry, form); cost < least) {
      least = cost;
      best = candidates.size();
    }
    candidates.emplace_back(CandidateFor(problem, *layer, pool, form)).cost = Cost::kUnsuited;
  }
  if (best) candidates[*best].cost = Cost::kPackedShortcut;
}

constexpr CpuKernels kPackedWinogradRows[] = {{"Conv2D", OfferPacked, true}};

}  // namespace

std::span<const CpuKernels> PackedWinogradKernels() { return kPackedWinogradRows; }

}  // namespace weir::cpu
