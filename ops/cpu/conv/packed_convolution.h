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

// Forms every product, for a shortcut whose transforms have met a NaN or an infinity and spread it.
// That is rare, so nothing is prepared for it, and the filter is not kept in a second form.
Status RunDirectly(const Problem& problem, const PooledLayer& layer, ThreadPool& pool,
                   const KernelArgs& args);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_PACKED_CONVOLUTION_H_
