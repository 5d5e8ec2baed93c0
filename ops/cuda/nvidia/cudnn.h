// Convolution through cuDNN's graph API, the only one that takes asymmetric padding.

#ifndef WEIR_OPS_CUDA_NVIDIA_CUDNN_H_
#define WEIR_OPS_CUDA_NVIDIA_CUDNN_H_

#include "weir/ops/cuda/convolution.h"
#include "weir/ops/cuda/gpu.h"

namespace weir::cuda {

// These need a Gpu from OpenCudaDriver. cuDNN is started by the first that is called.

// The engine that cuDNN ranks first, followed by the epilogue. A filter that is not a constant is
// transposed on each run.
Candidate CudnnCandidate(Gpu& gpu, const Convolution& conv);

struct CudnnOptions {
  bool channels_last = true;  // NHWC and OHWI, or else NCHW and OIHW.
  int alignment = sizeof(float);
  size_t max_scratch_bytes = size_t{256} << 20;
  bool deterministic = true;
};

// Every engine that cuDNN suggests at the convolution's precision, in its order. These kernels take
// the layouts of `options` and apply no epilogue. Whichever of the three they compute, the image
// and the filter are in the places of the inputs, and the result in that of the output.
Result<Candidates> CudnnEngines(const Convolution& conv, const CudnnOptions& options);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_NVIDIA_CUDNN_H_
