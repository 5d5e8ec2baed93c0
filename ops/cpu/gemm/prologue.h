#ifndef WEIR_OPS_CPU_GEMM_PROLOGUE_H_
#define WEIR_OPS_CPU_GEMM_PROLOGUE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "weir/core/kernel.h"
#include "weir/core/problem.h"
#include "weir/ops/cpu/simd/cut.h"
#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {

// The operations before a 1x1 convolution, which are done a block at a time as it reads its image:
// clamp(concatenation * scale + shift), or any of those. DenseNet has them all, and
// squeeze-and-excite a scale for each image.
class Prologue {
 public:
  static std::optional<Prologue> Of(const Problem& problem, std::span<const Operation> operations);

  // Writes those channels of those pixels, which are counted through the batch.
  void Compute(const KernelArgs& args, Stretch pixels, Stretch channels, Strided<float> to) const;

 private:
  struct Piece {
    int input;
    Stretch channels;
  };

  bool Take(const Problem& problem, const Operation& operation, int image);

  TileLoops loops_ = FindTileLoops();
  std::vector<Piece> pieces_;
  std::optional<int> scale_;
  int64_t pixels_per_scale_ = 0;
  std::optional<int> shift_;
  TileEpilogue bounds_;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_PROLOGUE_H_
