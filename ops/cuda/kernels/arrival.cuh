#ifndef WEIR_OPS_CUDA_KERNELS_ARRIVAL_CUH_
#define WEIR_OPS_CUDA_KERNELS_ARRIVAL_CUH_

namespace weir::cuda {

// True in the last of the blocks with this blockIdx.x to get here, which then sees what the others
// wrote. That block's increment wraps the counter back to zero for the next launch.
inline bool ArrivesLast(unsigned* counter) {
  __threadfence();
  __syncthreads();
  const unsigned last = gridDim.y - 1;
  if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(counter, last) == last)) return false;
  __threadfence();
  return true;
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_ARRIVAL_CUH_
