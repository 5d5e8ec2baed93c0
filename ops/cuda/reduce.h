#ifndef WEIR_OPS_CUDA_REDUCE_H_
#define WEIR_OPS_CUDA_REDUCE_H_

#include <optional>
#include <string_view>
#include <vector>

#include "weir/ops/cuda/launch.h"

namespace weir::cuda {

// Folds the marked axes of a dense float32 array, in one launch or two.
class Reduction {
 public:
  // `op` is Sum, Mean, Max or Min.
  static Result<Reduction> Create(Gpu& gpu, std::string_view op, const Shape& shape,
                                  const std::vector<bool>& reduced);

  size_t scratch_bytes() const;
  Status Launch(Stream& stream, const void* input, void* output, void* scratch) const;

 private:
  struct Pass {
    // With `blocks` above 1, long axes are cut into chunks until there are about that many blocks.
    Pass(const Shape& shape, const std::vector<bool>& reduced, int blocks);

    ReduceParams params;
    Grid grid;
    const Function* function = nullptr;
  };

  explicit Reduction(const Pass& first) : first_(first) {}

  Pass first_;
  std::optional<Pass> second_;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_REDUCE_H_
