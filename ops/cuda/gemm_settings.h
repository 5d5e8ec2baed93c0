// The settings of the implicit GEMM, and the cost rule that ranks them.

#ifndef WEIR_OPS_CUDA_GEMM_SETTINGS_H_
#define WEIR_OPS_CUDA_GEMM_SETTINGS_H_

#include <string>
#include <vector>

#include "weir/core/search_space.h"
#include "weir/ops/cuda/driver.h"
#include "weir/ops/cuda/product.h"

namespace weir::cuda {

struct GemmSettings {
  Tiling tiling;
  int splits = 1;  // Blocks that share the depth of one tile.

  // "weir:gemm 64x32x16 stages=3 splits=4".
  std::string ToString() const;

  // In GemmSpace. The sizes of a tile tell its tiling from the others of its math.
  Setting AsSetting() const { return {tiling.rows(), tiling.columns(), tiling.depth, splits}; }
};

const SearchSpace& GemmSpace();

std::vector<Tiling> TilingsFor(Math math);

// Through all the groups.
int CountTiles(const Product& product, const Tiling& tiling);

// Every setting worth trying, in the order of their estimated times.
std::vector<GemmSettings> RankGemmSettings(const Product& product, const GpuProperties& gpu);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_GEMM_SETTINGS_H_
