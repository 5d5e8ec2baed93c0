#ifndef WEIR_OPS_CPU_ELEMENTWISE_BLOCKED_KERNEL_H_
#define WEIR_OPS_CPU_ELEMENTWISE_BLOCKED_KERNEL_H_

#include "weir/ops/cpu/cpu_device.h"

namespace weir::cpu {

// Offers, where it can, a kernel that takes a chain of one or more elementwise ops through a block
// of elements at a time. What passes between them stays in L1, so memory is read and written once.
void OfferBlocked(const Problem& problem, ThreadPool& pool, Candidates& candidates);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_ELEMENTWISE_BLOCKED_KERNEL_H_
