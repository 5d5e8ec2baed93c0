#ifndef WEIR_OPS_CUDA_CONVOLUTION_H_
#define WEIR_OPS_CUDA_CONVOLUTION_H_

#include "weir/ops/cuda/product.h"
#include "weir/ops/geometry/window.h"

namespace weir::cuda {

// A convolution of an NHWC image with an HWIO filter, or one of its two gradients.
struct Convolution {
  enum Computes : uint8_t { kResult, kImage, kFilter };

  int taps() const { return window.vertical.taps.value() * window.horizontal.taps.value(); }
  int outputs() const { return groups * output_channels; }

  // The result as a product.
  Product Forward() const;

  Computes computes = kResult;
  Math math = Math::kFloat32;
  int batch = 1;
  WindowParams window;
  int groups = 1;
  int input_channels = 1;   // In one group. There may be none.
  int output_channels = 1;  // In one group.

  // One of these is the output. For a gradient, that and the result stand for their gradients.
  Array image;
  Array filter;
  Array result;
  Finishing finishing;
};

// Weir's kernels and the libraries'. Only the result of a convolution may have an empty operand.
Candidates ConvolutionCandidates(const Problem& problem, const GpuContext& context,
                                 const Convolution& conv);

// Tensor cores take halves 8 at a time, so an image with other channels is padded with zeros.
int PaddedChannels(const Convolution& conv);

// These two are in the math's dtype, and have PaddedChannels.
Array PaddedImage(Sequence& sequence, const Convolution& conv);
Array PaddedFilter(Sequence& sequence, const Convolution& conv);

Result<WindowParams> ParamsOf(const Sweep& height, const Sweep& width);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_CONVOLUTION_H_
