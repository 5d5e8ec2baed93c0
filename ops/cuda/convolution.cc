// Turns the problems of convolution, matrix products and pooling into their GPU kernels' terms.

#include "weir/ops/cuda/convolution.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/ops/cuda/backward.h"
#include "weir/ops/cuda/channelwise.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/gemm.h"
#include "weir/ops/cuda/launch.h"
#include "weir/ops/geometry/epilogue.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/matmul.h"

namespace weir::cuda {
namespace {

Result<AxisParams> AxisOf(const Sweep& sweep) {
  // Half the range, so that the cells of a last tile's surplus rows fit too.
  const int64_t padded = std::abs(sweep.pad_before) + sweep.input + sweep.pad_after;
  if (std::max(padded, sweep.span()) > kMaxElements / 2) return TooLarge("the padded image");
  // A stride or a dilation that is larger than the image is never applied.
  const auto fit = [&](int64_t value) { return static_cast<int>(std::min(value, padded + 1)); };
  return AxisParams{
      fit(sweep.input),  Divisor(fit(sweep.output)), Divisor(static_cast<int>(sweep.size)),
      fit(sweep.stride), fit(sweep.dilation),        fit(sweep.pad_before)};
}

// None if the kernels lack it.
std::optional<ActivationParams::Kind> KindOf(Activation activation) {
  // clang-format off
  switch (activation) {
    case Activation::kNone:      return ActivationParams::kNone;
    case Activation::kRelu:      return ActivationParams::kRelu;
    case Activation::kRelu6:     return ActivationParams::kRelu6;
    case Activation::kLeakyRelu: return ActivationParams::kLeakyRelu;
    case Activation::kElu:       return ActivationParams::kElu;
    case Activation::kSigmoid:   return ActivationParams::kSigmoid;
    case Activation::kTanh:      return ActivationParams::kTanh;
    case Activation::kSwish:     return ActivationParams::kSwish;
    case Activation::kGelu:
    case Activation::kGeluTanh:
    case Activation::kSaturate:
    case Activation::kHardSwish: break;
  }
  // clang-format on
  return std::nullopt;
}

Candidates Offer(Convolution conv, const Problem& problem, const GpuContext& context) {
  const std::optional<Epilogue> epilogue = EpilogueOf(problem);
  const auto activation = epilogue ? KindOf(epilogue->activation) : std::nullopt;
  if (!activation) return {};
  conv.math = context.math;
  if (conv.computes == Convolution::kResult) conv.filter = problem.input(1).constant;
  conv.bias = epilogue->bias;
  conv.residual = epilogue->residual;
  conv.activation = {*activation, epilogue->alpha};

  const bool forward = conv.computes == Convolution::kResult;
  Candidates candidates = (forward ? GemmCandidates : BackwardCandidates)(context.gpu, conv);
  if (forward && conv.input_channels == 1 && conv.groups > 1) {
    candidates.emplace_back(DepthwiseCandidate(context.gpu, conv)).cost = Cost::kSuited;
  }
  // cuDNN may go through Winograd's transforms or Fourier's.
  const bool keeps_ties = !conv.matrix_product && problem.params<Window>().keeps_ties;
  if (context.library != nullptr && !keeps_ties && problem.input(0).shape.num_elements() > 0) {
    for (const Candidate& call : context.library(context.gpu, conv)) {
      candidates.emplace_back(call).cost = Cost::kLibrary;
    }
  }
  return candidates;
}

template <Convolution::Computes kComputes>
Candidates OfferConvolution(const Problem& problem, const GpuContext& context) {
  const auto empty = [](const Operand& operand) { return operand.shape.num_elements() == 0; };
  if (kComputes != Convolution::kResult && std::ranges::any_of(problem.operands, empty)) {
    return {ZerosCandidate(problem)};
  }
  const WindowGeometry geometry = GeometryOf(problem);
  const Result<WindowParams> window = ParamsOf(geometry.height, geometry.width);
  if (!window.ok()) return Refusal(window.status());
  return Offer({.batch = static_cast<int>(geometry.batch),
                .window = *window,
                .groups = static_cast<int>(geometry.groups),
                .input_channels = static_cast<int>(geometry.in_channels / geometry.groups),
                .output_channels = static_cast<int>(geometry.out_channels / geometry.groups),
                .computes = kComputes},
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
  const Result<WindowParams> window = ParamsOf(geometry.height, geometry.width);
  if (!window.ok()) return Refusal(window.status());
  return {PoolCandidate(context.gpu, problem.op() == "MaxPool" ? "MaxReducer" : "MeanReducer",
                        static_cast<int>(geometry.batch), *window,
                        static_cast<int>(geometry.in_channels))};
}

Candidates OfferPoolGradient(const Problem& problem, const GpuContext& context) {
  const int gradient = problem.num_inputs - 1;
  if (problem.input(gradient).shape.num_elements() == 0) return {ZerosCandidate(problem)};
  const WindowGeometry geometry = GeometryOf(problem);
  const Result<WindowParams> window = ParamsOf(geometry.height, geometry.width);
  if (!window.ok()) return Refusal(window.status());
  const auto image = problem.op() == "MaxPoolGrad" ? std::optional(0) : std::nullopt;
  return {PoolGradientCandidate(context.gpu, image, gradient, static_cast<int>(geometry.batch),
                                *window, static_cast<int>(geometry.in_channels))};
}

bool GivesFloat32(const Problem& problem) { return problem.output(0).dtype == kFloat32; }

using enum Convolution::Computes;

constexpr GpuKernels kConvolutionRows[] = {
    {"AvgPool", TakesFloat32, OfferPool},
    {"AvgPoolGrad", GivesFloat32, OfferPoolGradient},
    {"Conv2D", TakesFloat32, OfferConvolution<kResult>, /*fuses=*/true},
    {"Conv2DBackpropFilter", GivesFloat32, OfferConvolution<kFilter>},
    {"Conv2DBackpropInput", GivesFloat32, OfferConvolution<kImage>},
    {"DepthwiseConv2dNative", TakesFloat32, OfferConvolution<kResult>, /*fuses=*/true},
    {"DepthwiseConv2dNativeBackpropFilter", GivesFloat32, OfferConvolution<kFilter>},
    {"DepthwiseConv2dNativeBackpropInput", GivesFloat32, OfferConvolution<kImage>},
    {"MatMul", TakesFloat32, OfferProduct, /*fuses=*/true},
    {"MaxPool", TakesFloat32, OfferPool},
    {"MaxPoolGrad", GivesFloat32, OfferPoolGradient},
};

}  // namespace

std::span<const GpuKernels> ConvolutionKernels() { return kConvolutionRows; }

Result<WindowParams> ParamsOf(const Sweep& height, const Sweep& width) {
  WindowParams window;
  WEIR_ASSIGN_OR_RETURN(window.vertical, AxisOf(height));
  WEIR_ASSIGN_OR_RETURN(window.horizontal, AxisOf(width));
  return window;
}

}  // namespace weir::cuda
