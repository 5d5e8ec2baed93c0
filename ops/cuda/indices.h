#ifndef WEIR_OPS_CUDA_INDICES_H_
#define WEIR_OPS_CUDA_INDICES_H_

#include <string_view>

#include "weir/core/problem.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {

// "int" or "long long".
std::string_view IndexTypeOf(const Operand& indices);

// Leaves the first index that is out of range for Stream::Wait to report. The kernels that follow
// must pass over such indices.
class IndexCheck {
 public:
  static Result<IndexCheck> Create(Gpu& gpu, const Operand& indices, int64_t limit,
                                   BadIndex::Kind kind);

  Status Launch(Stream& stream, const void* indices) const;

 private:
  const Function* function_ = nullptr;
  int count_ = 0;
  BadIndex report_{};
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_INDICES_H_
