#ifndef WEIR_TESTS_OPS_CUDA_EMULATION_GRID_H_
#define WEIR_TESTS_OPS_CUDA_EMULATION_GRID_H_

#include "weir/ops/cuda/driver.h"
#include "weir/tests/ops/cuda/emulation/thread.h"

namespace weir::cuda {

// Runs a kernel on the calling thread, with a fiber for each thread of a block.
//
// The order is one that CUDA allows and that careless code does not expect: blocks run last to
// first, and each warp runs as far ahead of the others as barriers let it. Shared memory starts as
// NaNs. Threads that wait for one another in vain are an error.
Status RunGrid(const EmulatedKernel& kernel, const Grid& grid, const void* const* arguments);

}  // namespace weir::cuda

#endif  // WEIR_TESTS_OPS_CUDA_EMULATION_GRID_H_
