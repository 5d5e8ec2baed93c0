#ifndef WEIR_OPS_CPU_GEMM_PACKED_MEMORY_H_
#define WEIR_OPS_CPU_GEMM_PACKED_MEMORY_H_

#include <memory>

#include "weir/core/memory.h"
#include "weir/core/os/thread_pool.h"

namespace weir::cpu {

// Host memory for packed weights, which are made together and freed together. Once there are many,
// they lie side by side in huge pages. A decoder streams through hundreds of them for each token,
// and with small pages it would spend a sixth of its time on TLB misses.
Result<Tensor> AllocatePacked(int64_t bytes, ThreadPool& pool);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_GEMM_PACKED_MEMORY_H_
