#ifndef WEIR_OPS_CPU_CPU_DEVICE_H_
#define WEIR_OPS_CPU_CPU_DEVICE_H_

#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>

#include "weir/core/device.h"
#include "weir/core/thread_pool.h"

namespace weir {

// Some of the CPU's kernels for one op. An op may have several rows: the earlier are tried first.
struct CpuKernels {
  std::string_view op;  // Empty for the ops that have no row of their own.
  // Appends the candidates, if any, for a problem that starts with `op`. The pool outlives them.
  void (*offer)(const Problem& problem, ThreadPool& pool, Candidates& candidates);
  // Whether `offer` is shown fused groups too.
  bool fuses = false;
};

std::shared_ptr<Device> MakeCpuDevice(std::shared_ptr<ThreadPool> pool,
                                      std::initializer_list<std::span<const CpuKernels>> families);

}  // namespace weir

#endif  // WEIR_OPS_CPU_CPU_DEVICE_H_
