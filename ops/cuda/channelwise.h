// Kernels with a thread for each few channels of each output pixel.

#ifndef WEIR_OPS_CUDA_CHANNELWISE_H_
#define WEIR_OPS_CUDA_CHANNELWISE_H_

#include <optional>
#include <string_view>

#include "weir/ops/cuda/convolution.h"
#include "weir/ops/cuda/gpu.h"

namespace weir::cuda {

// For a convolution with one input channel in each group.
Candidate DepthwiseCandidate(Gpu& gpu, const Convolution& conv);

// `reducer` names one of kernels/functions.cuh.
Candidate PoolCandidate(Gpu& gpu, std::string_view reducer, int batch, const WindowParams& window,
                        int channels);

// `image` and `gradient` are positions among the inputs. With no image it is an average's.
Candidate PoolGradientCandidate(Gpu& gpu, std::optional<int> image, int gradient, int batch,
                                const WindowParams& window, int channels);

// A kernel that runs `sums`, which ignores the convolution's epilogue, and then applies that.
Result<std::unique_ptr<Kernel>> WithEpilogue(Gpu& gpu, const Convolution& conv,
                                             std::unique_ptr<Kernel> sums);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_CHANNELWISE_H_
