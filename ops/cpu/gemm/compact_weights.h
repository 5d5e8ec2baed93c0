// A matrix of weights that stays in memory as small as its Encoding allows.

#ifndef WEIR_OPS_CPU_GEMM_COMPACT_WEIGHTS_H_
#define WEIR_OPS_CPU_GEMM_COMPACT_WEIGHTS_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "weir/core/constant.h"
#include "weir/core/os/thread_pool.h"
#include "weir/ops/cpu/simd/compact_loops.h"

namespace weir::cpu {

class CompactWeights {
 public:
  // For a matrix whose depth is its axis `depth_axis`. Empty if its blocks do not suit the kernels.
  // All who ask alike share the packed form.
  static Result<std::optional<CompactWeights>> Pack(const Constant& matrix, int depth_axis,
                                                    ThreadPool& pool);

  const CompactLoops& loops() const { return loops_; }

  // Whether the other factor is to be rounded to bytes.
  bool rounds() const { return rounds_; }

  int64_t padded_depth() const { return panels_.blocks * panels_.block_rows; }

  // They begin with a panel.
  CompactPanels PanelsOf(Stretch columns) const;

 private:
  class Packer;

  CompactWeights() = default;

  std::shared_ptr<const Tensor> packed_;  // The panels, and then a Header.
  CompactPanels panels_{};
  CompactLoops loops_{};
  int64_t panel_width_ = 0;
  bool rounds_ = false;
};

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_COMPACT_WEIGHTS_H_
