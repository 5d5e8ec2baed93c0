// Measurements of what the machine does at best, on all the threads of a pool.

#ifndef WEIR_OPS_CPU_SIMD_ROOFLINE_H_
#define WEIR_OPS_CPU_SIMD_ROOFLINE_H_

#include "weir/core/os/thread_pool.h"

namespace weir::cpu {

double MeasureFlopsPerSecond(ThreadPool& pool);

// 0 if there is no memory to measure it with.
double MeasureBytesPerSecond(ThreadPool& pool);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_ROOFLINE_H_
