// What the kernels that move elements by index share.

#ifndef WEIR_OPS_CUDA_INDICES_H_
#define WEIR_OPS_CUDA_INDICES_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "weir/core/problem.h"
#include "weir/ops/cuda/kernels/indices_params.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {

// Describes `count` subscripts into axes of `sizes`. A bad one is reported as `report`, with its
// numbers filled in.
Result<SubscriptParams> SubscriptsOf(DType dtype, int count, const Shape& sizes,
                                     const BadIndex& report);

// Whether the last axis of `indices` is short enough for that, as far as it is known.
bool HasFewSubscripts(const Operand& indices);

// Launches the blocks that check `subscripts` and then those of `grid`. The kernel's last two
// parameters are the stream's bad index and its counters.
Status LaunchChecked(Stream& stream, const Function& function, const SubscriptParams& subscripts,
                     Grid grid, const auto&... arguments) {
  if (subscripts.check_blocks > 0) stream.ExpectBadIndices();
  grid.blocks_x += subscripts.check_blocks;
  return stream.Launch(function, grid, arguments..., stream.bad_index(), stream.counters());
}

// Leaves the first index that is out of range for Stream::Wait to report. The kernels that follow
// must pass over such indices.
class IndexCheck {
 public:
  // `words` is for BadIndex::kWorded, and outlives the check.
  static Result<IndexCheck> Create(Gpu& gpu, const Operand& indices, int64_t limit,
                                   BadIndex::Kind kind, const char* words = nullptr);

  Status Launch(Stream& stream, const void* indices) const;

 private:
  const Function* function_ = nullptr;
  SubscriptParams subscripts_{};
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_INDICES_H_
