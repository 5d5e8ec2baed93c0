#ifndef WEIR_OPS_CPU_CONV_PACKED_CONVOLUTION_H_
#define WEIR_OPS_CPU_CONV_PACKED_CONVOLUTION_H_

#include <memory>

#include "weir/core/os/thread_pool.h"
#include "weir/ops/cpu/gemm/layer.h"

namespace weir::cpu {

// The kernel that forms every product, for a problem that is one layer. It needs no state, and does
// not read the filter.
Result<std::unique_ptr<Kernel>> PrepareDirectLayer(const Problem& problem, const Layer& layer,
                                                   ThreadPool& pool);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_PACKED_CONVOLUTION_H_
