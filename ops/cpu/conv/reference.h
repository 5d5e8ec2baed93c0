#ifndef WEIR_OPS_CPU_CONV_REFERENCE_H_
#define WEIR_OPS_CPU_CONV_REFERENCE_H_

#include <memory>

#include "weir/core/kernel.h"
#include "weir/core/os/thread_pool.h"
#include "weir/core/problem.h"

namespace weir::cpu {

// For a MaxPool of float32. It needs neither scratch nor state.
std::unique_ptr<Kernel> ReferenceMaxPool(const Problem& problem, ThreadPool& pool);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_CONV_REFERENCE_H_
