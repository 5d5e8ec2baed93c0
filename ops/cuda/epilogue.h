// What follows the sums of a product or a convolution.

#ifndef WEIR_OPS_CUDA_EPILOGUE_H_
#define WEIR_OPS_CUDA_EPILOGUE_H_

#include <optional>

#include "weir/ops/cuda/sequence.h"

namespace weir::cuda {

// output = activation(sums + bias + residual). The bias and the residual may be nowhere.
struct Finishing {
  // The operations of a problem after its first, if they are such.
  static std::optional<Finishing> Of(const Problem& problem);

  bool does_nothing() const {
    return !bias && !residual && activation.kind == ActivationParams::kNone;
  }

  // For kernels/epilogue.cuh.
  WithArrays<EpilogueParams> Into(const Array& output) const;

  Array bias;
  Array residual;
  ActivationParams activation;
};

// A launch of its own, unless there is nothing to do. `sums` may be the output.
void AddFinishing(Sequence& sequence, const Finishing& finishing, const Array& sums,
                  const Array& output);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_EPILOGUE_H_
