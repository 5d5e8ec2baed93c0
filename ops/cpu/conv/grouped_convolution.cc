// Convolution with a constant filter in groups, as in RegNet and ResNeXt. A thread copies the
// cells of one group for a band of rows, so that they and the group's weights stay in cache.

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>

#include "weir/core/errors.h"
#include "weir/ops/cpu/conv/packed_convolution.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/layer.h"
#include "weir/ops/cpu/gemm/packed_memory.h"
#include "weir/ops/cpu/gemm/pieces.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/group_loops.h"

namespace weir::cpu {
namespace {

class GroupedKernel final : public Kernel {
 public:
  GroupedKernel(const Problem& problem, const Layer& layer, ThreadPool& pool, bool shortcut)
      : problem_(problem),
        layer_(layer),
        shortcut_(shortcut),
        geometry_(layer_.geometry),
        pool_(pool),
        loops_(FindGroupLoops(geometry_.width, shortcut)),
        channels_(geometry_.in_channels / geometry_.groups),
        vectors_(Ceiling(channels_, loops_.lanes)),
        filter_lines_(shortcut ? int64_t{GroupLoops::kFactors} : geometry_.height.size),
        vector_weights_(filter_lines_ * channels_ * GroupLoops::kTaps * loops_.lanes),
        bands_(BandsOf(geometry_, shortcut ? 2 : 1, pool.threads())),
        slab_floats_(RoundedUp(vectors_ * SlabLines(bands_.longest()) * loops_.cells * loops_.lanes,
                               kCacheLine)),
        split_(pool, geometry_.batch * bands_.parts * geometry_.groups,
               Ceiling(kGrainWork,
                       bands_.longest() * geometry_.width.output * vectors_ * vector_weights_)) {
    needs_.unread_inputs = {layer.filter};
    needs_.overwritten_input = layer.ending.Overwritten(/*residual_too=*/false);
    needs_.scratch_bytes = split_.parts() * slab_floats_ * sizeof(float);
  }

  Status Prepare() {
    const std::string key = absl::StrCat("groups ", loops_.lanes, shortcut_ ? " winograd" : "");
    WEIR_ASSIGN_OR_RETURN(
        filter_, problem_.input(layer_.filter).constant->Derived(key, [&](const Tensor& taps) {
          return Pack(taps);
        }));
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const Sink sink = layer_.ending.In(args);
    std::atomic<bool> right = true;
    Pieces::ForEach(pool_, split_.parts(), split_.size(), [&](int part, int64_t piece) {
      float* const slab = static_cast<float*>(args.scratch) + part * slab_floats_;
      if (!Convolve(args.input<float>(0), piece, sink, slab)) right = false;
    });
    return right ? Status() : RunDirectly(problem_, {layer_}, pool_, args);
  }

 private:
  // One group of one band of an image's results.
  struct Piece {
    int64_t image;
    Stretch rows;
    int64_t channel;
  };

  // Bands are made lower until each thread has a few pieces. And a core keeps its rows from layer
  // to layer, if they are enough to pay for reading all the weights.
  static Cut BandsOf(const WindowGeometry& geometry, int64_t unit, int64_t threads) {
    constexpr int64_t kMostPixels = 200, kFewestKeptPixels = 80;
    const int64_t height = geometry.height.output, width = geometry.width.output;
    Cut bands = Cut::AtMost(RoundedUp(Ceiling(kMostPixels, width), unit), height, unit);
    for (; bands.parts < Ceiling(height, unit); ++bands.parts) {
      const int64_t count = geometry.batch * bands.parts;
      const bool can_keep = height / (bands.parts + 1) * width >= kFewestKeptPixels;
      if (count * geometry.groups >= 3 * threads && (count % threads == 0 || !can_keep)) break;
    }
    return bands;
  }

  int64_t LinesUnder(int64_t rows) const {
    return (rows - 1) * geometry_.height.stride + geometry_.height.size;
  }

  int64_t SlabLines(int64_t rows) const {
    return shortcut_ ? Ceiling(rows, 2) * GroupLoops::kFactors : LinesUnder(rows);
  }

  // Within a group. The last vector may overlap the one before.
  int64_t FirstOf(int64_t vector) const {
    return std::min(vector * loops_.lanes, channels_ - loops_.lanes);
  }

  Piece PieceAt(int64_t number) const {
    const int64_t band = number / geometry_.groups;
    return {band / bands_.parts, bands_[band % bands_.parts],
            number % geometry_.groups * channels_};
  }

  // `weights` has a row for each line of the filter.
  void PackVector(Strided<const float> weights, int64_t line, float* to) const {
    const auto copy = [&](int64_t row) {
      std::copy_n(weights.From(row, 0).data, loops_.lanes, to);
    };
    if (!shortcut_) return copy(line);
    if (line == GroupLoops::kUpper) return copy(0);
    if (line == GroupLoops::kLower) return copy(2);
    const float *g0 = weights.data, *g1 = g0 + weights.row_stride, *g2 = g1 + weights.row_stride;
    const float middle = line == GroupLoops::kSum ? 0.5F : -0.5F;
    for (int64_t j = 0; j < loops_.lanes; ++j) to[j] = 0.5F * (g0[j] + g2[j]) + middle * g1[j];
  }

  // For each group and vector of its results, as GroupResults has them.
  Result<Tensor> Pack(const Tensor& filter) const {
    const int64_t count = geometry_.groups * vectors_, lanes = loops_.lanes;
    WEIR_ASSIGN_OR_RETURN(Tensor packed,
                          AllocatePacked(count * vector_weights_ * sizeof(float), pool_));
    const int64_t row = geometry_.out_channels, tap = channels_ * row;
    SplitByBytes(pool_, count, vector_weights_ * sizeof(float))
        .Run(pool_, [&](int, int64_t begin, int64_t end) {
          float* to = static_cast<float*>(packed.mutable_data()) + begin * vector_weights_;
          for (int64_t n = begin; n < end; ++n) {
            const float* from = static_cast<const float*>(filter.data()) +
                                n / vectors_ * channels_ + FirstOf(n % vectors_);
            for (int64_t line = 0; line < filter_lines_; ++line) {
              for (int64_t input = 0; input < channels_; ++input) {
                for (int64_t i = 0; i < GroupLoops::kTaps; ++i, to += lanes)
                  PackVector({from + i * tap + input * row, GroupLoops::kTaps * tap}, line, to);
              }
            }
          }
        });
    return packed;
  }

  Strided<const float> ImageOf(const float* images, const Piece& piece) const {
    return Strided<const float>{images, geometry_.in_channels}.From(
        piece.image * geometry_.in_pixels(), piece.channel);
  }

  // The pixels that a piece reads, if there is such a piece.
  Upcoming PixelsOf(const float* images, int64_t number) const {
    if (number == split_.size()) return {};
    const Piece piece = PieceAt(number);
    const Sweep& height = geometry_.height;
    const int64_t top = height.cell(piece.rows.begin, 0), width = geometry_.width.input;
    const int64_t first = std::max<int64_t>(top, 0);
    const int64_t end = std::min(top + LinesUnder(piece.rows.size()), height.input);
    if (first >= end) return {};
    return {ImageOf(images, piece).From(first * width, 0), (end - first) * width};
  }

  bool Convolve(const float* images, int64_t number, const Sink& all, float* scratch) const {
    const Piece piece = PieceAt(number);
    const int64_t rows = piece.rows.size(), width = geometry_.width.output;
    const Slab slab = {scratch, channels_, SlabLines(rows), loops_.cells};
    loops_.fill(ImageOf(images, piece), geometry_, geometry_.height.cell(piece.rows.begin, 0),
                slab);
    const Sink group =
        all.From(piece.image * geometry_.out_pixels() + piece.rows.begin * width, piece.channel);
    const float* weights = static_cast<const float*>(filter_->data()) +
                           piece.channel / channels_ * vectors_ * vector_weights_;
    const Upcoming next = PixelsOf(images, number + 1);
    bool right = true;
    for (int64_t vector = 0; vector < vectors_; ++vector, weights += vector_weights_) {
      const Sink sink = group.From(0, FirstOf(vector));
      right &= loops_.convolve(
          slab, geometry_,
          {weights, rows, sink.epilogue, sink.c, {next.rows.From(0, FirstOf(vector)), next.count}});
    }
    group.Activate(rows * width, channels_);
    return right;
  }

  const Problem problem_;
  const Layer layer_;
  const bool shortcut_;
  const WindowGeometry& geometry_;
  ThreadPool& pool_;
  const GroupLoops loops_;
  const int64_t channels_;  // In a group.
  const int64_t vectors_;   // Likewise.
  const int64_t filter_lines_;
  const int64_t vector_weights_;
  const Cut bands_;  // Of the rows of each image.
  const int64_t slab_floats_;
  const WorkSplit split_;
  std::shared_ptr<const Tensor> filter_;
};

// A small image would wait for its weights, and a line of the slab must stay in cache.
bool Suits(const WindowGeometry& geometry, bool shortcut) {
  constexpr int64_t kLongestLine = 16 << 10;
  const Sweep& width = geometry.width;
  const GroupLoops loops = FindGroupLoops(width, shortcut);
  const int64_t channels = geometry.in_channels / geometry.groups;
  if (geometry.out_pixels() < 6 * loops.lanes || loops.cells * channels > kLongestLine)
    return false;
  const double useful =
      static_cast<double>(width.output) / static_cast<double>(RoundedUp(width.output, loops.run));
  // Two vectors make a plain product's tile wide enough.
  return shortcut ? useful > 0.8 && geometry.height.output >= 6
                  : useful > 0.9 && channels < 2 * loops.lanes;
}

void OfferGrouped(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<Layer> layer = Layer::Of(problem, problem.operations);
  if (!layer) return;
  const WindowGeometry& geometry = layer->geometry;
  const Sweep &height = geometry.height, &width = geometry.width;
  const auto is_dense = [](const Sweep& axis) { return axis.dilation == 1 && axis.stride <= 2; };
  if (geometry.groups == 1 || geometry.in_channels != geometry.out_channels ||
      width.size != GroupLoops::kTaps || !is_dense(height) || !is_dense(width) ||
      geometry.in_channels / geometry.groups < FindGroupLoops(width, /*shortcut=*/false).lanes)
    return;
  const auto offer = [&](const char* name, bool shortcut, Cost cost) {
    const auto prepare = [&, layer = *layer, shortcut]() -> Result<std::unique_ptr<Kernel>> {
      auto kernel = std::make_unique<GroupedKernel>(problem, layer, pool, shortcut);
      WEIR_RETURN_IF_ERROR(kernel->Prepare());
      return kernel;
    };
    candidates.push_back(
        {name, prepare, nullptr, Suits(geometry, shortcut) ? cost : Cost::kUnsuited, shortcut});
  };
  offer("weir:groups", /*shortcut=*/false, Cost::kSuited);
  if (height.size == 3 && height.stride == 1 && width.stride == 1)
    offer("weir:winograd_groups", /*shortcut=*/true, Cost::kPackedShortcut);
}

constexpr CpuKernels kGroupedRows[] = {{"Conv2D", OfferGrouped, true}};

}  // namespace

std::span<const CpuKernels> GroupedConvolutionKernels() { return kGroupedRows; }

}  // namespace weir::cpu
