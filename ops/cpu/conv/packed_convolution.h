#ifndef WEIR_OPS_CPU_CONV_PACKED_CONVOLUTION_H_
#define WEIR_OPS_CPU_CONV_PACKED_CONVOLUTION_H_

#include <memory>
#include <optional>

#include "weir/core/os/thread_pool.h"
#include "weir/ops/cpu/gemm/layer.h"

namespace weir::cpu {

// A whole problem that is a layer, and perhaps the max pooling of its results.
struct PooledLayer : Layer {
  static std::optional<PooledLayer> Of(const Problem& problem);

  std::optional<WindowGeometry> pooling;
};

// The kernel that forms every product.
Result<std::unique_ptr<Kernel>> PrepareDirectLayer(const Problem& problem, const PooledLayer& layer,
                                                   ThreadPool& pool);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_PACKED_CONVOLUTION_H_
