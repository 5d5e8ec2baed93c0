// Depthwise convolution and pooling, with a thread for each few channels of each pixel.

#ifndef WEIR_OPS_CUDA_CHANNELWISE_H_
#define WEIR_OPS_CUDA_CHANNELWISE_H_

#include <string_view>

#include "weir/ops/cuda/convolution.h"

namespace weir::cuda {

// For a convolution with one input channel in each group.
Candidate DepthwiseCandidate(const Problem& problem, Gpu& gpu, const Convolution& conv);

// A maximum, or else an average, of the problem's first input.
Candidate PoolCandidate(const Problem& problem, Gpu& gpu, bool maximum, const WindowParams& window,
                        int channels);

// The problem's last input is the gradient, and for a maximum its first is the image.
Candidate PoolGradientCandidate(const Problem& problem, Gpu& gpu, bool maximum,
                                const WindowParams& window, int channels);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_CHANNELWISE_H_
