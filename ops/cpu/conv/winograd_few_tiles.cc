// Winograd's F(4x4, 3x3) for the small images at the end of a network. A transformed filter would
// be four times as large, and reading it would take longer than all the products.

#include <algorithm>
#include <atomic>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/conv/winograd_layer.h"
#include "weir/ops/cpu/gemm/pieces.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

class FewTilesKernel final : public WinogradLayer {
 public:
  FewTilesKernel(const Problem& problem, const PooledLayer& layer, ThreadPool& pool)
      : WinogradLayer(problem, layer, pool, kFewTilesForm),
        teams_(Ceiling(tiling_.count, loop_.tiles)),
        blocks_(Ceiling(depth_, kDepth)),
        block_floats_(kPoints * loop_.tiles * kDepth),
        product_floats_(kPoints * loop_.tiles * loop_.columns),
        part_floats_(teams_ * (blocks_ * block_floats_ + product_floats_)),
        parts_(WorkSplit(pool, columns_ / loop_.columns,
                         Ceiling(kGrainWork, teams_ * depth_ * product_floats_))
                   .parts()) {
    needs_.scratch_bytes = parts_ * part_floats_ * sizeof(float);
  }

  Status Prepare() {
    WEIR_ASSIGN_OR_RETURN(taps_, problem_.input(1).constant->Derived(
                                     absl::StrCat("taps ", loop_.columns),
                                     [&](const Tensor& filter) { return Pack(filter); }));
    return {};
  }

 private:
  static constexpr int64_t kDepth = FewTilesLoop::kDepth, kTaps = FewTilesLoop::kTaps,
                           kPoints = WinogradLoops::kPoints;

  // As [vector of columns][depth][tap][column].
  Result<Tensor> Pack(const Tensor& filter) const {
    WEIR_ASSIGN_OR_RETURN(Tensor packed, Allocate(HostMemory(), kFloat32, {filter.num_elements()}));
    const int64_t width = loop_.columns;
    const Loop vectors{columns_ / width, {width, depth_ * kTaps * width}}, lanes{width, {1, 1}};
    const CopyLoop copy = FindCopyLoop(kFloat32, vectors, lanes);
    SplitByBytes(pool_, depth_ * kTaps, columns_ * sizeof(float))
        .Run(pool_, [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            copy(static_cast<const float*>(filter.data()) +
                     (i % kTaps * depth_ + i / kTaps) * columns_,
                 static_cast<float*>(packed.mutable_data()) + i * width, vectors, lanes);
          }
        });
    return packed;
  }

  bool Convolve(const float* images, const Sink& sink, float* scratch) const override {
    std::atomic<bool> finite = true;
    Pieces::Share(pool_, parts_, columns_ / loop_.columns, [&](int part, Pieces& pieces) {
      float* const patches = scratch + part * part_floats_;
      TransformPatches(images, patches);
      while (const std::optional<int64_t> vector = pieces.Next()) {
        if (!WriteColumns(patches, Stretch{0, loop_.columns} + *vector * loop_.columns, sink))
          finite = false;
      }
    });
    return finite;
  }

  // As [block][team][point][tile][channel]. The last team is filled up with its last tile.
  void TransformPatches(const float* images, float* patches) const {
    Cells cells;
    for (int64_t tile = 0; tile < teams_ * loop_.tiles; ++tile) {
      FindCells(images, std::min(tile, tiling_.count - 1), cells);
      float* points = patches + tile / loop_.tiles * block_floats_ + tile % loop_.tiles * kDepth;
      for (int64_t k = 0; k < depth_; k += kDepth, points += teams_ * block_floats_) {
        const int64_t count = std::min(kDepth, depth_ - k);
        transforms_.from_patch(cells.data(), count, /*ahead=*/kDepth, points, loop_.tiles * kDepth);
        for (const float*& cell : std::span(cells).first(kPoints)) cell += count;
      }
    }
  }

  bool WriteColumns(float* patches, Stretch columns, const Sink& sink) const {
    float* const products = patches + blocks_ * teams_ * block_floats_;
    const float* taps = static_cast<const float*>(taps_->data()) + columns.begin * depth_ * kTaps;
    for (int64_t k = 0; k < depth_; k += kDepth) {
      for (int64_t team = 0; team < teams_; ++team, patches += block_floats_)
        loop_.multiply(patches, taps + k * kTaps * loop_.columns, std::min(kDepth, depth_ - k),
                       /*adds=*/k > 0, products + team * product_floats_);
    }
    const int64_t stride = int64_t{loop_.tiles} * loop_.columns;
    bool finite = true;
    for (int64_t tile = 0; tile < tiling_.count; ++tile) {
      float* points =
          products + tile / loop_.tiles * product_floats_ + tile % loop_.tiles * loop_.columns;
      finite &= WriteTile(points, stride, tile, columns, sink);
    }
    return finite;
  }

  const FewTilesLoop loop_ = FindFewTilesLoop();
  const int64_t teams_;  // Of as many tiles as the loop takes.
  const int64_t blocks_;
  const int64_t block_floats_;  // Of one team's patches.
  const int64_t product_floats_;
  const int64_t part_floats_;
  const int parts_;
  std::shared_ptr<const Tensor> taps_;
};

}  // namespace

Result<std::unique_ptr<Kernel>> PrepareFewTiles(const Problem& problem, const PooledLayer& layer,
                                                ThreadPool& pool) {
  auto kernel = std::make_unique<FewTilesKernel>(problem, layer, pool);
  WEIR_RETURN_IF_ERROR(kernel->Prepare());
  return kernel;
}

}  // namespace weir::cpu
