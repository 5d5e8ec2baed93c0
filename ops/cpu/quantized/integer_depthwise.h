#ifndef WEIR_OPS_CPU_QUANTIZED_INTEGER_DEPTHWISE_H_
#define WEIR_OPS_CPU_QUANTIZED_INTEGER_DEPTHWISE_H_

#include <memory>

#include "weir/core/kernel.h"
#include "weir/core/os/thread_pool.h"
#include "weir/ops/cpu/quantized/rescaling.h"
#include "weir/ops/geometry/window.h"

namespace weir::cpu {

// For an _IntegerConv with a group and one column for each channel.
Result<std::unique_ptr<Kernel>> PrepareIntegerDepthwise(const Problem& problem,
                                                        const WindowGeometry& geometry,
                                                        const Rescaling& rescaling,
                                                        ThreadPool& pool);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_QUANTIZED_INTEGER_DEPTHWISE_H_
