#include "weir/ops/cuda/convolution.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/ops/cuda/backward.h"
#include "weir/ops/cuda/chain.h"
#include "weir/ops/cuda/channelwise.h"
#include "weir/ops/cuda/copy.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/gemm.h"
#include "weir/ops/cuda/vendor/offers.h"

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

bool IsPointwise(const Convolution& conv) {
  const auto is_plain = [](const AxisParams& axis) {
    return axis.taps.value() == 1 && axis.pad == 0 && axis.output.value() == axis.input &&
           (axis.stride == 1 || axis.input == 1);
  };
  return conv.groups == 1 && is_plain(conv.window.vertical) && is_plain(conv.window.horizontal);
}

// What a pointwise convolution computes, as a product of matrices with a row for each pixel.
Product AsPlainProduct(const Convolution& conv) {
  const int pixels = conv.Forward().rows(), inputs = conv.input_channels,
            outputs = conv.output_channels;
  const Matrices image{conv.image, inputs}, filter{conv.filter, outputs},
      result{conv.result, outputs};
  if (conv.computes == Convolution::kImage) {
    return {conv.math, pixels, outputs, inputs, result, filter.Transposed(), image};
  }
  if (conv.computes == Convolution::kFilter) {
    return {conv.math, inputs, pixels, outputs, image.Transposed(), result, filter};
  }
  return {conv.math, pixels, inputs, outputs, image, filter, result, {}, {}, conv.finishing};
}

Candidates ForwardCandidates(const Problem& problem, Gpu& gpu, const Convolution& conv) {
  Convolution padded = conv;
  padded.input_channels = PaddedChannels(conv);
  return GemmCandidates(problem, gpu, padded.Forward(),
                        [=](Sequence& sequence, const GemmSettings& settings) {
                          Product product = padded.Forward();
                          product.input.array = PaddedImage(sequence, conv);
                          product.filter.array = PaddedFilter(sequence, conv);
                          AddGemm(sequence, product, settings);
                        });
}

template <Convolution::Computes kComputes>
Candidates OfferConvolution(const Problem& problem, const GpuContext& context) {
  constexpr bool kForward = kComputes == Convolution::kResult;
  const auto empty = [](const Operand& operand) { return operand.shape.num_elements() == 0; };
  if (!kForward && std::ranges::any_of(problem.operands, empty)) return {ZerosCandidate(problem)};
  const std::optional<Finishing> finishing = Finishing::Of(problem);
  if (!finishing) return {};
  const WindowGeometry geometry = GeometryOf(problem);
  const Result<WindowParams> window = ParamsOf(geometry.height, geometry.width);
  if (!window.ok()) return Refusal(window.status());
  const auto array = [&](Convolution::Computes role, int input) {
    return role == kComputes ? Array::Output(problem) : Array::Input(problem, input);
  };
  const Convolution conv = {kComputes,
                            context.MathOf(problem),
                            static_cast<int>(geometry.batch),
                            *window,
                            static_cast<int>(geometry.groups),
                            static_cast<int>(geometry.in_channels / geometry.groups),
                            static_cast<int>(geometry.out_channels / geometry.groups),
                            array(Convolution::kImage, 0),
                            array(Convolution::kFilter, 1),
                            array(Convolution::kResult, 2),
                            *finishing};
  return ConvolutionCandidates(problem, context, conv);
}

template <Convolution::Computes kComputes>
constexpr GpuKernels ConvolutionRow(std::string_view op) {
  constexpr bool kForward = kComputes == Convolution::kResult;
  return {op,
          GivesSingles,
          OfferConvolution<kComputes>,
          /*fuses=*/kForward,
          {Narrowing::kRounds, kForward ? 2 : 3}};
}

constexpr GpuKernels kConvolutionRows[] = {
    ConvolutionRow<Convolution::kResult>("Conv2D"),
    ConvolutionRow<Convolution::kFilter>("Conv2DBackpropFilter"),
    ConvolutionRow<Convolution::kImage>("Conv2DBackpropInput"),
    ConvolutionRow<Convolution::kResult>("DepthwiseConv2dNative"),
    ConvolutionRow<Convolution::kFilter>("DepthwiseConv2dNativeBackpropFilter"),
    ConvolutionRow<Convolution::kImage>("DepthwiseConv2dNativeBackpropInput"),
};

// `array`, with each run of `length` elements made as much longer as the channels are.
Array Padded(Sequence& sequence, const Convolution& conv, const Array& array, int64_t length) {
  const DType dtype = FactorsOf(conv.math);
  if (PaddedChannels(conv) == conv.input_channels) return Converted(sequence, array, dtype);
  return sequence.Derive(array, absl::StrCat("padded ", length), dtype,
                         array.count / conv.input_channels * PaddedChannels(conv),
                         [&](Sequence& steps, const Array& from, const Array& to) {
                           AddPadding(steps, length, from, to);
                         });
}

}  // namespace

std::span<const GpuKernels> ConvolutionKernels() { return kConvolutionRows; }

Candidates ConvolutionCandidates(const Problem& problem, const GpuContext& context,
                                 const Convolution& conv) {
  const bool forward = conv.computes == Convolution::kResult;
  Candidates candidates = IsPointwise(conv)
                              ? OfferPlainProduct(problem, context, AsPlainProduct(conv))
                          : forward ? ForwardCandidates(problem, context.gpu, conv)
                                    : BackwardCandidates(problem, context.gpu, conv);
  if (forward && conv.input_channels == 1 && conv.groups > 1) {
    candidates = {DepthwiseCandidate(problem, context.gpu, conv)};
  }
  if (conv.image.count > 0) OfferCudnn(problem, context, conv, candidates);
  return candidates;
}

Product Convolution::Forward() const {
  return {.math = math,
          .images = batch,
          .channels = input_channels,
          .columns = output_channels,
          .input = {image, groups * input_channels, 1, {input_channels}},
          .filter = {filter, outputs(), 1, {output_channels}},
          .result = {result, outputs(), 1, {output_channels}},
          .groups = {groups},
          .window = window,
          .finishing = finishing,
          .groups_share_bias = false};
}

int PaddedChannels(const Convolution& conv) {
  const bool pads = PackOf(conv.math) == 8 && conv.groups == 1 &&
                    conv.computes != Convolution::kImage && conv.image.count > 0 &&
                    std::max(conv.image.count, conv.filter.count) <= kMaxElements / 8;
  return pads ? CeilDiv(conv.input_channels, 8) * 8 : conv.input_channels;
}

Array PaddedImage(Sequence& sequence, const Convolution& conv) {
  return Padded(sequence, conv, conv.image, conv.input_channels);
}

Array PaddedFilter(Sequence& sequence, const Convolution& conv) {
  return Padded(sequence, conv, conv.filter, int64_t{conv.input_channels} * conv.output_channels);
}

Result<WindowParams> ParamsOf(const Sweep& height, const Sweep& width) {
  WindowParams window;
  WEIR_ASSIGN_OR_RETURN(window.vertical, AxisOf(height));
  WEIR_ASSIGN_OR_RETURN(window.horizontal, AxisOf(width));
  return window;
}

}  // namespace weir::cuda
