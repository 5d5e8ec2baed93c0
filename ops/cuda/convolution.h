#ifndef WEIR_OPS_CUDA_CONVOLUTION_H_
#define WEIR_OPS_CUDA_CONVOLUTION_H_

#include <optional>

#include "weir/core/constant.h"
#include "weir/core/kernel.h"
#include "weir/ops/cuda/kernels/gemm_params.h"
#include "weir/ops/cuda/kernels/params.h"

namespace weir {
struct Sweep;
}  // namespace weir

namespace weir::cuda {

// A float32 convolution of input 0 (NHWC) with input 1 (HWIO), and its epilogue. A matrix product
// is a batch of 1x1 images.
struct Convolution {
  int batch = 1;
  WindowParams window;
  int groups = 1;
  int input_channels = 1;   // In one group. There may be none.
  int output_channels = 1;  // In one group.

  bool matrix_product = false;
  bool transpose_input = false;  // These two only in a matrix product.
  bool transpose_filter = false;

  Math math = Math::kFloat32;
  ConstantPtr filter;  // Null unless it is known.

  // output = activation(sums + bias + residual). These two say which inputs hold them.
  std::optional<int> bias;
  std::optional<int> residual;
  ActivationParams activation;

  // A gradient has no epilogue. Its input 2 is the result's gradient, and it does not read the
  // input that stands for what it computes.
  enum Computes : uint8_t { kResult, kImage, kFilter };
  Computes computes = kResult;

  // The sizes of the equivalent matrix product, for one group.
  int rows() const {
    return batch * window.vertical.output.value() * window.horizontal.output.value();
  }
  int depth() const {
    return window.vertical.taps.value() * window.horizontal.taps.value() * input_channels;
  }

  const float* BiasIn(const KernelArgs& args) const {
    return bias ? args.input<float>(*bias) : nullptr;
  }
  const float* ResidualIn(const KernelArgs& args) const {
    return residual ? args.input<float>(*residual) : nullptr;
  }
};

Result<WindowParams> ParamsOf(const Sweep& height, const Sweep& width);

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_CONVOLUTION_H_
