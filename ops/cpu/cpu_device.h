#ifndef WEIR_OPS_CPU_CPU_DEVICE_H_
#define WEIR_OPS_CPU_CPU_DEVICE_H_

#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>

#include "weir/core/device.h"
#include "weir/core/dtype_table.h"
#include "weir/core/os/thread_pool.h"

namespace weir {

// Some of the CPU's kernels for one op. An op may have several rows.
struct CpuKernels {
  std::string_view op;  // Empty for the ops that have no row of their own.
  // Appends the candidates, if any, for a problem that starts with `op`. The pool outlives them.
  void (*offer)(const Problem& problem, ThreadPool& pool, Candidates& candidates);
  // Whether `offer` is shown fused groups too.
  bool fuses = false;
  // Those that its operands may have.
  DTypeSet dtypes = kOrdered - kHalves;
};

// The row of kernels that need no arithmetic of their own on 16-bit floats, and so take those too.
constexpr CpuKernels AnyDType(std::string_view op, decltype(CpuKernels::offer) offer,
                              bool fuses = false) {
  return {op, offer, fuses, kAllDTypes};
}

// Without `shortcuts`, it offers no Candidate::shortcut for any problem.
std::shared_ptr<Device> MakeCpuDevice(std::shared_ptr<ThreadPool> pool, bool shortcuts,
                                      std::initializer_list<std::span<const CpuKernels>> families);

}  // namespace weir

#endif  // WEIR_OPS_CPU_CPU_DEVICE_H_
