#ifndef WEIR_OPS_CUDA_COPY_H_
#define WEIR_OPS_CUDA_COPY_H_

#include "weir/ops/cuda/launch.h"
#include "weir/ops/geometry/copy_plan.h"

namespace weir::cuda {

// One strided copy, as one launch.
class Mover {
 public:
  static Result<Mover> Create(Gpu& gpu, DType dtype, const StridedCopy& copy);

  // From a dense float32 array of `shape`, with no size 0, to one with its axes in `order`.
  static Result<Mover> Transposing(Gpu& gpu, const Shape& shape, std::initializer_list<int> order);

  Status Launch(Stream& stream, const void* from, void* to) const;

 private:
  PackedFunction function_;
  LoopParams loops_;
  Offsets start_bytes_{};
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_COPY_H_
