// The settings of the implicit GEMM, and the cost rule that ranks them.

#ifndef WEIR_OPS_CUDA_GEMM_SETTINGS_H_
#define WEIR_OPS_CUDA_GEMM_SETTINGS_H_

#include <string>
#include <vector>

#include "weir/ops/cuda/convolution.h"
#include "weir/ops/cuda/driver.h"

namespace weir::cuda {

struct GemmSettings {
  Tiling tiling;
  int splits = 1;  // Blocks that share the depth of one tile.

  // "gemm 64x32x16, 128 threads, 3 stages, split 4".
  std::string ToString() const;
};

std::vector<Tiling> TilingsFor(Math math);

// Through all the groups.
int CountTiles(const Convolution& conv, const Tiling& tiling);

// Every setting worth trying, in the order of their estimated times.
std::vector<GemmSettings> RankGemmSettings(const Convolution& conv, const GpuProperties& gpu);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_GEMM_SETTINGS_H_
