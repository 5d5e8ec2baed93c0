#ifndef WEIR_TESTS_OPS_CUDA_EMULATION_DRIVER_H_
#define WEIR_TESTS_OPS_CUDA_EMULATION_DRIVER_H_

#include <functional>
#include <memory>

#include "weir/ops/cuda/driver.h"

namespace weir::cuda {

// A GPU that is not there. It builds Weir's kernel sources with the host's compiler and runs them
// on the host, and it is strict where a real one would often let a mistake pass:
//
// - A stream does nothing until it is waited for.
// - Its memory starts as NaNs, ends at a guard page, and faults if the host touches it.
// - A host address given to a kernel or as the device's side of a copy is an error.
// - A misaligned access traps.
std::shared_ptr<Driver> NewEmulatedDriver();

// Queues code that stands in for a kernel, and so may touch the device's memory.
Status EnqueueStandIn(Stream& emulated, std::function<Status()> work);

}  // namespace weir::cuda

#endif  // WEIR_TESTS_OPS_CUDA_EMULATION_DRIVER_H_
