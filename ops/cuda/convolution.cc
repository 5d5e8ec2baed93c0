// Turns the problems of convolution, matrix products and pooling into their GPU kernels' terms.

#include "weir/ops/cuda/convolution.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/ops/cuda/channelwise.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/gemm.h"
#include "weir/ops/cuda/launch.h"
#include "weir/ops/epilogue.h"
#include "weir/ops/matmul.h"
#include "weir/ops/product.h"
#include "weir/ops/window.h"

namespace weir::cuda {
namespace {

Result<AxisParams> ParamsOf(const Sweep& sweep) {
  // Half the range, so that the cells of a last tile's surplus rows fit too.
  const int64_t padded = sweep.pad_before + sweep.input + sweep.pad_after;
  if (std::max(padded, sweep.span()) > kMaxElements / 2) return TooLarge("the padded image");
  // A stride or a dilation that is larger than the image is never applied.
  const auto fit = [&](int64_t value) { return static_cast<int>(std::min(value, padded + 1)); };
  return AxisParams{
      fit(sweep.input),  Divisor(fit(sweep.output)), Divisor(static_cast<int>(sweep.size)),
      fit(sweep.stride), fit(sweep.dilation),        fit(sweep.pad_before)};
}

Result<WindowParams> ParamsOf(const WindowGeometry& geometry) {
  WindowParams window;
  WEIR_ASSIGN_OR_RETURN(window.vertical, ParamsOf(geometry.height));
  WEIR_ASSIGN_OR_RETURN(window.horizontal, ParamsOf(geometry.width));
  return window;
}

ActivationParams ParamsOf(const Epilogue& epilogue) {
  static_assert(static_cast<int>(Activation::kSwish) == ActivationParams::kSwish);
  return {static_cast<ActivationParams::Kind>(epilogue.activation), epilogue.alpha};
}

Candidates Offer(Convolution conv, const Problem& problem, const GpuContext& context) {
  const std::optional<Epilogue> epilogue = EpilogueOf(problem);
  if (!epilogue) return {};
  conv.math = context.math;
  conv.filter = problem.input(1).constant;
  conv.bias = epilogue->bias;
  conv.residual = epilogue->residual;
  conv.activation = ParamsOf(*epilogue);

  Candidates candidates = GemmCandidates(context.gpu, conv);
  if (conv.input_channels == 1 && conv.groups > 1) {
    candidates.insert(candidates.begin(), DepthwiseCandidate(context.gpu, conv));
  }
  if (context.library != nullptr && problem.input(0).shape.num_elements() > 0) {
    const Candidates library = context.library(context.gpu, conv);
    candidates.insert(candidates.end(), library.begin(), library.end());
  }
  return candidates;
}

Candidates OfferConvolution(const Problem& problem, const GpuContext& context) {
  const WindowGeometry geometry = GeometryOf(problem);
  const Result<WindowParams> window = ParamsOf(geometry);
  if (!window.ok()) return Refusal(window.status());
  return Offer({.batch = static_cast<int>(geometry.batch),
                .window = *window,
                .groups = static_cast<int>(geometry.groups),
                .input_channels = static_cast<int>(geometry.in_channels / geometry.groups),
                .output_channels = static_cast<int>(geometry.out_channels / geometry.groups)},
               problem, context);
}

Candidates OfferProduct(const Problem& problem, const GpuContext& context) {
  const auto [transpose_a, transpose_b] = problem.params<MatMulOptions>();
  const ProductGeometry product = ProductOf(problem);
  return Offer({.batch = static_cast<int>(product.rows),
                .input_channels = static_cast<int>(product.depth),
                .output_channels = static_cast<int>(product.columns),
                .matrix_product = true,
                .transpose_input = transpose_a,
                .transpose_filter = transpose_b},
               problem, context);
}

Candidates OfferPool(const Problem& problem, const GpuContext& context) {
  const WindowGeometry geometry = GeometryOf(problem);
  const Result<WindowParams> window = ParamsOf(geometry);
  if (!window.ok()) return Refusal(window.status());
  return {PoolCandidate(context.gpu, problem.op() == "MaxPool" ? "MaxReducer" : "MeanReducer",
                        static_cast<int>(geometry.batch), *window,
                        static_cast<int>(geometry.in_channels))};
}

constexpr GpuKernels kRows[] = {
    {"AvgPool", TakesFloat32, OfferPool},
    {"Conv2D", TakesFloat32, OfferConvolution, /*fuses=*/true},
    {"DepthwiseConv2dNative", TakesFloat32, OfferConvolution, /*fuses=*/true},
    {"MatMul", TakesFloat32, OfferProduct, /*fuses=*/true},
    {"MaxPool", TakesFloat32, OfferPool},
};

}  // namespace

std::span<const GpuKernels> ConvolutionKernels() { return kRows; }

}  // namespace weir::cuda
