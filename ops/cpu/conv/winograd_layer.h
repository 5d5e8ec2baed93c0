// What the kernels share that convolve with a constant filter by a form of Winograd's algorithm.

#ifndef WEIR_OPS_CPU_CONV_WINOGRAD_LAYER_H_
#define WEIR_OPS_CPU_CONV_WINOGRAD_LAYER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weir/ops/cpu/conv/packed_convolution.h"
#include "weir/ops/cpu/gemm/layer.h"
#include "weir/ops/cpu/simd/window_run_loops.h"
#include "weir/ops/cpu/simd/winograd_loops.h"

namespace weir::cpu {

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

  // How many floats on a tile lies that is worth fetching ahead, where a pixel has `channels`.
  int64_t Ahead(int64_t channels) const { return RoundedUp(512, results * step * channels); }

  int results;
  int cells;
  int64_t step;
  int64_t count;
};

// The tiles of a whole batch of results, in row-major order.
struct Tiling {
  // Whether the form is for such a filter and image, and its tiles hold whole windows of any
  // pooling.
  static bool Fits(const PooledLayer& layer, const WinogradForm& form);

  Tiling(const WindowGeometry& geometry, const WinogradForm& form);

  std::string Name() const;

  AxisTiling down;
  AxisTiling across;
  int64_t points;
  int64_t count;
};

class WinogradLayer : public Kernel {
 public:
  static constexpr int64_t kGroup = 64;  // The most output channels that are done together.

  // Whether the strides and the channels are as the transforms need them.
  static bool Takes(const WindowGeometry& geometry);

  Status Run(const KernelArgs& args) const final;

 protected:
  using Cells = std::array<const float*, kMostCells>;

  WinogradLayer(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                const WinogradForm& form);

  // This and WriteTile return whether all the sums were finite.
  virtual bool Convolve(const float* images, const Sink& sink, float* scratch) const = 0;

  // The pixels that a tile depends on.
  void FindCells(const float* images, int64_t tile, Cells& cells) const;

  // Transforms back some channels of a tile, whose point p is at points + p * stride.
  bool WriteTile(const float* points, int64_t stride, int64_t tile, Stretch channels,
                 const Sink& sink) const;

  const Problem problem_;
  ThreadPool& pool_;
  const Tiling tiling_;
  const ForwardTransforms transforms_;
  const int64_t depth_;    // The channels of the images.
  const int64_t columns_;  // Those of the results.
  const int64_t ahead_;    // In the images.

 private:
  void ForEachCell(int64_t tile, bool of_images, const auto& visit) const;
  void Pool(const float* results, int64_t tile, Stretch channels, Strided<float> to) const;

  const int64_t results_ahead_;
  const PooledLayer layer_;
  const MaxPoolLoops pool_loops_ = FindMaxPoolLoops();
  const std::vector<float> zeros_;
};

// The kernel of F(4x4, 3x3) that keeps its filter as small as it is, for images with few tiles.
inline constexpr WinogradForm kFewTilesForm = {4, 3, 2};
Result<std::unique_ptr<Kernel>> PrepareFewTiles(const Problem& problem, const PooledLayer& layer,
                                                ThreadPool& pool);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_WINOGRAD_LAYER_H_
