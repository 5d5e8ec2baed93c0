#include "weir/ops/cuda/channelwise.h"

#include "absl/strings/substitute.h"
#include "weir/ops/cuda/families.h"

namespace weir::cuda {
namespace {

// The side of a window that is worth unrolling, or 0.
int UnrolledSide(const WindowParams& window, int width) {
  const int side = window.vertical.taps.value();
  return width > 1 && side == window.horizontal.taps.value() && side <= 7 ? side : 0;
}

template <auto kCandidate>
Candidates OfferPooling(const Problem& problem, const GpuContext& context) {
  const auto empty = [](const Operand& operand) { return operand.shape.num_elements() == 0; };
  if (kCandidate == PoolGradientCandidate && std::ranges::any_of(problem.operands, empty))
    return {ZerosCandidate(problem)};
  const WindowGeometry geometry = GeometryOf(problem);
  const Result<WindowParams> window = ParamsOf(geometry.height, geometry.width);
  if (!window.ok()) return Refusal(window.status());
  return {kCandidate(problem, context.gpu, problem.op().starts_with("Max"), *window,
                     static_cast<int>(geometry.in_channels))};
}

template <auto kCandidate>
constexpr GpuKernels PoolRow(std::string_view op) {
  return {op, GivesSingles, OfferPooling<kCandidate>, /*fuses=*/false, {Narrowing::kPasses}};
}

constexpr GpuKernels kPoolRows[] = {
    PoolRow<PoolCandidate>("AvgPool"), PoolRow<PoolGradientCandidate>("AvgPoolGrad"),
    PoolRow<PoolCandidate>("MaxPool"), PoolRow<PoolGradientCandidate>("MaxPoolGrad")};

}  // namespace

std::span<const GpuKernels> PoolKernels() { return kPoolRows; }

Candidate DepthwiseCandidate(const Problem& problem, Gpu& gpu, const Convolution& conv) {
  return CandidateOf("weir:depthwise", problem, gpu, [conv](Sequence& sequence) {
    const int width = conv.output_channels == 1 ? WidthFor(conv.groups, {conv.image.dtype}) : 1;
    const ChannelwiseParams params = {conv.window, static_cast<int>(conv.result.count),
                                      Divisor(conv.outputs()), Divisor(conv.output_channels)};
    sequence.Launch(
        {"window.cuh",
         absl::Substitute("Depthwise<$0, $1, $2, $3>", TypeOf(conv.image.dtype),
                          TypeOf(conv.filter.dtype), width, UnrolledSide(conv.window, width))},
        GridOf(params.count / width), params, conv.image, conv.filter,
        conv.finishing.Into(conv.result));
  });
}

Candidate PoolCandidate(const Problem& problem, Gpu& gpu, bool maximum, const WindowParams& window,
                        int channels) {
  return CandidateOf("weir:pool", problem, gpu, [=, &problem](Sequence& sequence) {
    const Array image = Array::Input(problem, 0), result = Array::Output(problem);
    const int width = WidthFor(channels, {image.dtype});
    const ChannelwiseParams params = {window, static_cast<int>(result.count), Divisor(channels)};
    sequence.Launch(
        {"window.cuh", absl::Substitute("Pool<$0Reducer<float>, $1, $2, $3, $4>",
                                        maximum ? "Max" : "Mean", TypeOf(image.dtype),
                                        TypeOf(result.dtype), width, UnrolledSide(window, width))},
        GridOf(params.count / width), params, image, result);
  });
}

Candidate PoolGradientCandidate(const Problem& problem, Gpu& gpu, bool maximum,
                                const WindowParams& window, int channels) {
  return CandidateOf("weir:pool", problem, gpu, [=, &problem](Sequence& sequence) {
    const Array image = maximum ? Array::Input(problem, 0) : Array();
    const Array dy = Array::Input(problem, problem.num_inputs - 1), dx = Array::Output(problem);
    const int width = WidthFor(channels, {dy.dtype});
    const ChannelwiseParams params = {window, static_cast<int>(dx.count), Divisor(channels)};
    sequence.Launch({"window.cuh", absl::Substitute("PoolGradient<$0, $1, $2, $3, $4>", maximum,
                                                    TypeOf(image.dtype), TypeOf(dy.dtype),
                                                    TypeOf(dx.dtype), width)},
                    GridOf(params.count / width), params, image, dy, dx);
  });
}

}  // namespace weir::cuda
