// Products and convolutions of bytes. A product is a convolution of one line with one tap.

#include <algorithm>
#include <memory>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/gemm.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/quantized/integer_depthwise.h"
#include "weir/ops/cpu/quantized/integer_weights.h"
#include "weir/ops/cpu/quantized/padded_images.h"
#include "weir/ops/cpu/quantized/rescaling.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cpu {
namespace {

// The sums of so many tiles stay in L1 until they are stored.
constexpr int64_t kStripeTiles = 4;

// The rows of a band stay in L2 while the panels pass by them.
constexpr int64_t kBandBytes = 128 << 10;
constexpr int64_t kFewestInBand = 96, kMostInBand = 480;

class IntegerLayer final : public Kernel {
 public:
  IntegerLayer(const WindowGeometry& geometry, const PanelLayout& layout, IntegerWeights weights,
               Rescaling rescaling, ThreadPool& pool)
      : layout_(layout),
        weights_(std::move(weights)),
        rescaling_(std::move(rescaling)),
        images_(geometry, 4 * layout.quads - layout.cells * layout.channels),
        pool_(pool) {
    const Sweep &height = geometry.height, &width = geometry.width;
    for (int64_t tap = 0; tap < geometry.taps(); tap += layout.cells) {
      runs_.push_back(tap / width.size * height.dilation * images_.line_bytes() +
                      tap % width.size * width.dilation * geometry.in_channels);
    }
    const Grid whole = {{geometry.batch * geometry.out_pixels(), 1},
                        {layout.panels() * layout.panel_width, layout.panel_width}};
    grid_ = whole.SharedAmong(ThreadsFor(whole, layout.steps(), pool));
    band_rows_ = std::clamp(
        kBandBytes / std::max<int64_t>(geometry.in_channels * height.stride * width.stride, 1),
        kFewestInBand, kMostInBand);
    int64_t copy_bytes = 0;
    for (int64_t part = 0; part < grid_.rows.parts; ++part)
      ForEachBand(grid_.rows[part], [&](Stretch band) {
        copy_bytes = std::max(copy_bytes, images_.CopyBytes(band));
      });
    sums_at_ = rescaling_.affine_bytes();
    starts_at_ =
        sums_at_ + kStripeTiles * kTileRows * layout.panel_width * int64_t{sizeof(int32_t)};
    copy_at_ = starts_at_ + RoundedUp(band_rows_ * int64_t{sizeof(void*)}, kCacheLine);
    task_bytes_ = copy_at_ + RoundedUp(copy_bytes, kCacheLine);
    needs_ = {static_cast<size_t>(grid_.tasks() * task_bytes_),
              {kIntegerWeights, kIntegerWeightZeros},
              rescaling_.overwritten_input()};
  }

  Status Run(const KernelArgs& args) const override {
    pool_.ParallelFor(static_cast<int>(grid_.tasks()), [&](int task) {
      void* scratch = At(args.scratch, task, task_bytes_);
      const Stretch columns = grid_.ColumnsOf(task);
      const Stretch panels = {columns.begin / layout_.panel_width,
                              columns.end / layout_.panel_width};
      rescaling_.Compose(
          args, {layout_.ColumnsOf(panels.begin).begin, layout_.ColumnsOf(panels.end - 1).end},
          static_cast<float*>(scratch));
      ForEachBand(grid_.RowsOf(task), [&](Stretch band) { RunBand(args, band, panels, scratch); });
    });
    return {};
  }

 private:
  void ForEachBand(Stretch rows, const auto& visit) const {
    const Cut bands = Cut::AtMost(band_rows_, rows.size(), kTileRows);
    for (int64_t i = 0; i < bands.parts; ++i) visit(bands[i] + rows.begin);
  }

  void RunBand(const KernelArgs& args, Stretch band, Stretch panels, void* scratch) const {
    auto* sums = static_cast<int32_t*>(At(scratch, sums_at_, 1));
    auto** starts = static_cast<const uint8_t**>(At(scratch, starts_at_, 1));
    const uint8_t zero = *args.input<uint8_t>(kIntegerZero);
    images_.Read(args.input<uint8_t>(kIntegerX), zero, band,
                 static_cast<uint8_t*>(At(scratch, copy_at_, 1)), starts);
    const int64_t tiles = Ceiling(band.size(), kTileRows), stripes = Ceiling(tiles, kStripeTiles);
    const int64_t stripe_rows = Ceiling(tiles, stripes) * kTileRows;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      BytePanel b = weights_.PanelFor(panel, tiles);
      const Stretch columns = layout_.ColumnsOf(panel);
      const int64_t channel = layout_.FirstChannelOf(panel);
      for (int64_t first = 0; first < band.size(); first += stripe_rows) {
        const int64_t count = std::min(stripe_rows, band.size() - first);
        const Stretch rows = Stretch{first, first + count} + band.begin;
        rescaling_.FetchAhead(args, rows, columns);
        loops_.multiply({starts + first, count, channel, runs_, layout_.quads, zero}, b, sums);
        rescaling_.Store(args, static_cast<float*>(scratch), {sums, b.vectors * loops_.lanes}, rows,
                         columns);
      }
    }
  }

  const IntegerLoops loops_ = FindIntegerLoops();
  const PanelLayout layout_;
  const IntegerWeights weights_;
  const Rescaling rescaling_;
  const PaddedImages images_;
  ThreadPool& pool_;
  std::vector<int64_t> runs_;
  Grid grid_;
  int64_t band_rows_;
  // A task's scratch has the scales and shifts, and then these.
  int64_t sums_at_;
  int64_t starts_at_;
  int64_t copy_at_;
  int64_t task_bytes_;
};

WindowGeometry IntegerGeometry(const Problem& problem) {
  if (problem.op() == "_IntegerConv") return GeometryOf(problem);
  const Shape &x = problem.input(kIntegerX).shape, &weights = problem.input(kIntegerWeights).shape;
  const int64_t rows = WithoutAxis(x, x.rank() - 1).num_elements();
  return {1, weights[0], weights[1], 1, {.input = 1, .output = 1}, {.input = rows, .output = rows}};
}

void OfferIntegers(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<Rescaling> rescaling = Rescaling::Of(problem);
  if (!rescaling) return;
  const WindowGeometry geometry = IntegerGeometry(problem);
  if (geometry.groups > 1 && geometry.groups == geometry.in_channels &&
      geometry.groups == geometry.out_channels) {
    return candidates.push_back({"weir:integer_depthwise", [&, geometry, rescaling = *rescaling] {
                                   return PrepareIntegerDepthwise(problem, geometry, rescaling,
                                                                  pool);
                                 }});
  }
  candidates.push_back(
      {"weir:integer", [&, geometry, rescaling = *rescaling]() -> Result<std::unique_ptr<Kernel>> {
         const IntegerLoops loops = FindIntegerLoops();
         const PanelLayout layout(geometry, loops);
         WEIR_ASSIGN_OR_RETURN(IntegerWeights weights,
                               IntegerWeights::Pack(problem, layout, loops, pool));
         return std::make_unique<IntegerLayer>(geometry, layout, std::move(weights), rescaling,
                                               pool);
       }});
}

constexpr CpuKernels kIntegerRows[] = {{"_IntegerConv", OfferIntegers, true},
                                       {"_IntegerMatMul", OfferIntegers, true}};

}  // namespace

std::span<const CpuKernels> IntegerKernels() { return kIntegerRows; }

}  // namespace weir::cpu
