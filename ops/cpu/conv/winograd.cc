// Convolution with a 3x3 filter and its two gradients, by Winograd's F(4x4, 3x3). A block of tiles
// is transformed, multiplied at each point and transformed back while it is in the cache.

#include <algorithm>
#include <array>
#include <atomic>

#include "weir/ops/cpu/conv/tiled_kernel.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/winograd_loops.h"

namespace weir::cpu {
namespace {

constexpr int kTaps = WinogradLoops::kFilterSide * WinogradLoops::kFilterSide;
constexpr int kTileSide = WinogradLoops::kTileSide;
constexpr int kPatchSide = WinogradLoops::kPatchSide;
constexpr int kPoints = WinogradLoops::kPoints;
constexpr int kUnit = WinogradLoops::kChannelUnit;

int64_t TilesAlong(int64_t cells) { return (cells + kTileSide - 1) / kTileSide; }

// The images on one side of a convolution.
struct Images {
  // The floats from one tile's points to the next one's. The spare line keeps them from all
  // falling into the same sets of the cache.
  int64_t tile_stride() const { return kPoints * channels + kUnit; }

  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t top = 0;  // How far the patches start before their tiles.
  int64_t left = 0;
};

// Takes the tiles of the batch by rows, and a few rows at a time.
class WinogradKernel : public TiledKernel {
 public:
  static constexpr std::string_view kName = "weir:winograd";

  // The transforms would spread a NaN or an infinity over its whole tile. That is rare, and then
  // the direct kernel starts again.
  Status Run(const KernelArgs& args) const final {
    std::atomic<bool> finite = true;
    Compute(args, finite);
    return finite ? Status() : direct_->Run(args);
  }

 protected:
  // The gradient of the images is a convolution too, `backward` from the results to them.
  WinogradKernel(const Problem& problem, ThreadPool& pool, bool backward)
      : TiledKernel(problem, pool),
        from_(backward ? ResultsOf(geometry_) : ImagesOf(geometry_)),
        to_(backward ? ImagesOf(geometry_) : ResultsOf(geometry_)),
        block_rows_(std::max<int64_t>(kBlockTiles / TilesAlong(to_.width), 1)),
        tiles_(OffsetsOf({{block_rows_ * TilesAlong(to_.width), from_.tile_stride()}})),
        channels_(OffsetsOf({{from_.channels, 1}})),
        split_(Split(geometry_.batch * TilesAlong(to_.height),
                     TilesAlong(to_.width) * kPoints * from_.channels * to_.channels)),
        from_points_(Reserve(std::ssize(tiles_) * from_.tile_stride(), split_.parts())),
        to_points_(Reserve(std::ssize(tiles_) * to_.tile_stride(), split_.parts())),
        zeros_(std::max(from_.channels, to_.channels)),
        direct_(MakeDirectConvolution(problem, pool)) {
    const int64_t reach = WinogradLoops::kFilterSide - 1;
    from_.top = backward ? reach - geometry_.height.pad_before : geometry_.height.pad_before;
    from_.left = backward ? reach - geometry_.width.pad_before : geometry_.width.pad_before;
    needs_.unread_inputs = direct_->needs().unread_inputs;
  }

  // For the end of a constructor. The two kernels never run at once.
  void ShareScratch() {
    needs_.scratch_bytes = std::max(needs_.scratch_bytes, direct_->needs().scratch_bytes);
  }

  // Rows of tiles, counted through the whole batch.
  struct Block {
    int part;
    int64_t begin;
    int64_t end;
  };

  void ForEachBlock(const auto& body) const {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += block_rows_) {
        body(Block{part, row, std::min(row + block_rows_, end)});
      }
    });
  }

  std::span<const int32_t> TilesOf(const Block& block) const {
    return std::span(tiles_).first((block.end - block.begin) * TilesAlong(to_.width));
  }

  // Calls visit(pixels, points) for the square of `images` at each tile. Pixels that are not on the
  // image are all at `outside`.
  template <int kSide, typename T>
  void ForEachSquare(const Block& block, const Images& images, T* data, T* outside, float* points,
                     const auto& visit) const {
    std::array<T*, size_t{kSide} * kSide> pixels;
    for (int64_t row = block.begin; row < block.end; ++row) {
      const int64_t first_line = row / TilesAlong(to_.height) * images.height;
      const int64_t top = row % TilesAlong(to_.height) * kTileSide - images.top;
      for (int64_t left = -images.left; left + images.left < to_.width; left += kTileSide) {
        T** pixel = pixels.data();
        for (int64_t y = top; y < top + kSide; ++y) {
          const int64_t width = 0 <= y && y < images.height ? images.width : 0;
          const int64_t line = (first_line + y) * images.width;
          for (int64_t x = left; x < left + kSide; ++x) {
            *pixel++ = 0 <= x && x < width ? data + (line + x) * images.channels : outside;
          }
        }
        visit(pixels.data(), points);
        points += images.tile_stride();
      }
    }
  }

  template <int kSide>
  void ToPoints(WinogradLoops::ToPoints transform, const Block& block, const Images& images,
                const float* data, float* points) const {
    ForEachSquare<kSide>(block, images, data, zeros_.data(), points,
                         [&](const float* const* pixels, float* own) {
                           transform(pixels, images.channels, own, images.channels);
                         });
  }

  // Where a row of tiles starts in `images`, leaving their padding aside.
  int64_t StartOf(const Images& images, int64_t row) const {
    const int64_t rows = TilesAlong(to_.height);
    const int64_t line =
        row / rows * images.height + std::min(row % rows * kTileSide, images.height);
    return line * images.width * images.channels;
  }

  // The part of `images` under a block, or under the block that is `ahead` of it.
  std::span<const float> Under(const Block& block, int ahead, const Images& images,
                               const float* data) const {
    const auto start = [&](int64_t row) {
      return data + StartOf(images, std::min(row + ahead * block_rows_, split_.end(block.part)));
    };
    return {start(block.begin), start(block.end)};
  }

  // The transforms would wait for memory, which is idle during the products. So with each point's
  // product goes a share of what they will next read or write.
  static void Prefetch(std::span<const float> floats, int point) {
    const int64_t lines = std::ssize(floats) / kUnit;
    for (int64_t i = lines * point / kPoints; i < lines * (point + 1) / kPoints; ++i) {
      __builtin_prefetch(&floats[i * kUnit], 0, 2);
    }
  }

  // Calls body(first, count) for each thread's share of `size` weights.
  void ShareOut(int64_t size, const auto& body) const {
    SplitByBytes(pool_, size / kUnit, sizeof(float) * kUnit * kPoints)
        .Run(pool_,
             [&](int, int64_t begin, int64_t end) { body(begin * kUnit, (end - begin) * kUnit); });
  }

  const WinogradLoops transforms_ = FindWinogradLoops();
  Images from_;
  const Images to_;
  const int64_t block_rows_;
  const std::vector<int32_t> tiles_;
  const std::vector<int32_t> channels_;
  const WorkSplit split_;
  const Buffer from_points_;
  const Buffer to_points_;

 private:
  // Enough to pay for reading the filter, and few enough for the second-level cache.
  static constexpr int64_t kBlockTiles = 24;

  static Images ImagesOf(const WindowGeometry& geometry) {
    return {geometry.height.input, geometry.width.input, geometry.in_channels};
  }
  static Images ResultsOf(const WindowGeometry& geometry) {
    return {geometry.height.output, geometry.width.output, geometry.out_channels};
  }

  virtual void Compute(const KernelArgs& args, std::atomic<bool>& finite) const = 0;

  std::vector<float> zeros_;
  std::unique_ptr<Kernel> direct_;
};

// Going backward, the filter has its taps reversed and its channels swapped.
template <bool kBackward>
class WinogradConvolution final : public WinogradKernel {
 public:
  WinogradConvolution(const Problem& problem, ThreadPool& pool)
      : WinogradKernel(problem, pool, kBackward),
        taps_(Reserve(filter_size(), kTaps)),
        filter_(Reserve(filter_size() + kUnit, kPoints)),
        discarded_(Reserve(to_.channels, split_.parts())) {
    ShareScratch();
  }

 private:
  int64_t filter_size() const { return loops_.PackedSize(from_.channels, to_.channels); }

  Panels PanelsAt(float* data) const { return loops_.PanelsAt(data, from_.channels, to_.channels); }

  void TransformFilter(const KernelArgs& args) const {
    for (int tap = 0; tap < kTaps; ++tap) {
      const float* weights = args.input<float>(1) +
                             (kBackward ? kTaps - 1 - tap : tap) * from_.channels * to_.channels;
      loops_.pack({weights, kBackward ? 1 : to_.channels, kBackward ? from_.channels : 1},
                  from_.channels, PanelsAt(taps_.In(args, tap)));
    }
    ShareOut(filter_size(), [&](int64_t first, int64_t count) {
      std::array<const float*, kTaps> taps;
      for (int tap = 0; tap < kTaps; ++tap) taps[tap] = taps_.In(args, tap) + first;
      transforms_.from_filter(taps.data(), count, filter_.In(args) + first, filter_.stride);
    });
  }

  void Compute(const KernelArgs& args, std::atomic<bool>& finite) const override {
    const float* images = args.input<float>(kBackward ? 2 : 0);
    float* out = args.output<float>(0);
    TransformFilter(args);
    ForEachBlock([&](const Block& block) {
      float* patches = from_points_.In(args, block.part);
      float* products = to_points_.In(args, block.part);
      ToPoints<kPatchSide>(transforms_.from_patch, block, from_, images, patches);
      const std::span next = Under(block, 1, from_, images), results = Under(block, 0, to_, out);
      for (int p = 0; p < kPoints; ++p) {
        Prefetch(next, p);
        Prefetch(results, p);
        loops_.multiply({patches + p * from_.channels, TilesOf(block), channels_, true},
                        PanelsAt(filter_.In(args, p)),
                        {.bias = p == WinogradLoops::kPointOfOnes ? Bias(args) : nullptr},
                        {products + p * to_.channels, to_.tile_stride()});
      }
      ForEachSquare<kTileSide>(block, to_, out, discarded_.In(args, block.part), products,
                               [&](float* const* pixels, const float* own) {
                                 if (!transforms_.to_tile(own, to_.channels, to_.channels, pixels))
                                   finite = false;
                               });
      Finish(args, results.data() - out, std::ssize(results));
    });
  }

  Buffer taps_;
  Buffer filter_;
  Buffer discarded_;
};

// Each thread sums over its own tiles at each point, and only the totals are transformed back.
class WinogradFilterGradient final : public WinogradKernel {
 public:
  WinogradFilterGradient(const Problem& problem, ThreadPool& pool)
      : WinogradKernel(problem, pool, /*backward=*/false),
        size_(from_.channels * to_.channels),
        sums_(Reserve(size_ + kUnit, kPoints * split_.parts())) {
    ShareScratch();
  }

 private:
  void Compute(const KernelArgs& args, std::atomic<bool>& finite) const override {
    ForEachBlock([&](const Block& block) {
      float* patches = from_points_.In(args, block.part);
      float* dy = to_points_.In(args, block.part);
      ToPoints<kPatchSide>(transforms_.from_patch, block, from_, args.input<float>(0), patches);
      ToPoints<kTileSide>(transforms_.from_tile, block, to_, args.input<float>(2), dy);
      const bool first = block.begin == split_.begin(block.part);
      const std::span next_images = Under(block, 1, from_, args.input<float>(0));
      const std::span next_dy = Under(block, 1, to_, args.input<float>(2));
      for (int p = 0; p < kPoints; ++p) {
        Prefetch(next_images, p);
        Prefetch(next_dy, p);
        float* sums = sums_.In(args, block.part * kPoints + p);
        loops_.multiply(
            {patches + p * from_.channels, channels_, TilesOf(block)},
            {dy + p * to_.channels, to_.channels, loops_.panel_width, to_.tile_stride()},
            {.term = {first ? nullptr : sums, to_.channels}}, {sums, to_.channels});
      }
    });
    ShareOut(size_, [&](int64_t first, int64_t count) {
      float* totals = sums_.In(args) + first;
      for (int part = 1; part < split_.parts(); ++part) {
        loops_.add({sums_.In(args, part * kPoints) + first, sums_.stride}, kPoints, count,
                   {totals, sums_.stride});
      }
      std::array<float*, kTaps> taps;
      for (int tap = 0; tap < kTaps; ++tap) taps[tap] = args.output<float>(0) + tap * size_ + first;
      if (!transforms_.to_filter(totals, sums_.stride, count, taps.data())) finite = false;
    });
  }

  int64_t size_;
  Buffer sums_;
};

// The tiles must lie mostly on the image, and each thread must have enough of them to pay for
// transforming the filter. A constant filter is for packed_winograd.cc.
bool IsFaster(const Problem& problem, const WindowGeometry& geometry, int threads) {
  const int64_t tiles = TilesAlong(geometry.height.output) * TilesAlong(geometry.width.output);
  const bool is_training = problem.op() == "Conv2DBackpropFilter" || !problem.input(1).constant;
  return is_training && tiles * kTileSide * kTileSide <= 2 * geometry.out_pixels() &&
         geometry.batch * tiles >= threads * std::max(geometry.in_channels, geometry.out_channels);
}

template <typename K>
void OfferWinograd(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const WindowGeometry geometry = GeometryOf(problem);
  constexpr int64_t kLongestLine = 1024;  // A block has at least a whole row of tiles.
  if (!K::Takes(problem) || !SuitsWinograd(geometry)) return;
  if (std::max(geometry.width.input, geometry.width.output) > kLongestLine) return;
  Offer<K>(problem, pool, candidates);
  candidates.back().shortcut = true;
  candidates.back().cost =
      IsFaster(problem, geometry, pool.threads()) ? Cost::kShortcut : Cost::kUnsuited;
}

constexpr CpuKernels kWinogradRows[] = {
    {"Conv2D", OfferWinograd<WinogradConvolution<false>>, true},
    {"Conv2DBackpropFilter", OfferWinograd<WinogradFilterGradient>},
    {"Conv2DBackpropInput", OfferWinograd<WinogradConvolution<true>>},
};

}  // namespace

std::span<const CpuKernels> WinogradKernels() { return kWinogradRows; }

}  // namespace weir::cpu
