#include "weir/ops/cuda/channelwise.h"

#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {
namespace {

// The side of a window that is worth unrolling, or 0. The one-element forms, which seldom run, are
// compiled only once.
int UnrolledSide(const WindowParams& window, int width) {
  const int side = window.vertical.taps.value();
  return width > 1 && side == window.horizontal.taps.value() && side <= 7 ? side : 0;
}

ChannelwiseParams ChannelwiseParamsOf(const Convolution& conv) {
  const int channels = conv.groups * conv.output_channels;
  return {conv.window, conv.rows() * channels, Divisor(channels), Divisor(conv.output_channels),
          conv.activation};
}

Result<std::unique_ptr<Kernel>> PrepareDepthwise(Gpu& gpu, const Convolution& conv) {
  const auto program = [&](int width) -> Program {
    return {"window.cuh",
            absl::Substitute("Depthwise<$0, $1>", width, UnrolledSide(conv.window, width))};
  };
  const bool packs = conv.output_channels == 1 && conv.groups % 4 == 0;
  WEIR_ASSIGN_OR_RETURN(const auto function, PackedFunction::Create(gpu, packs, program));
  return MakeKernel(
      {}, [=, params = ChannelwiseParamsOf(conv)](Stream& stream, const KernelArgs& args) {
        return function.Launch(stream, params.count, params, args.inputs[0], args.inputs[1],
                               conv.BiasIn(args), conv.ResidualIn(args), args.outputs[0]);
      });
}

Result<std::unique_ptr<Kernel>> PreparePool(Gpu& gpu, std::string_view reducer,
                                            const ChannelwiseParams& params) {
  const auto program = [&](int width) -> Program {
    return {"window.cuh", absl::Substitute("Pool<$0, $1, $2>", reducer, width,
                                           UnrolledSide(params.window, width))};
  };
  const bool packs = params.channels.value() % 4 == 0;
  WEIR_ASSIGN_OR_RETURN(const auto function, PackedFunction::Create(gpu, packs, program));
  return MakeKernel({}, [=](Stream& stream, const KernelArgs& args) {
    return function.Launch(stream, params.count, params, args.inputs[0], args.outputs[0]);
  });
}

}  // namespace

Candidate DepthwiseCandidate(Gpu& gpu, const Convolution& conv) {
  return {"weir:depthwise", [&gpu, conv] { return PrepareDepthwise(gpu, conv); }};
}

Candidate PoolCandidate(Gpu& gpu, std::string_view reducer, int batch, const WindowParams& window,
                        int channels) {
  const int pixels = batch * window.vertical.output.value() * window.horizontal.output.value();
  const ChannelwiseParams params = {window, pixels * channels, Divisor(channels)};
  return {"weir:pool", [&gpu, reducer, params] { return PreparePool(gpu, reducer, params); }};
}

Candidate PoolGradientCandidate(Gpu& gpu, std::optional<int> image, int gradient, int batch,
                                const WindowParams& window, int channels) {
  const int pixels = batch * window.vertical.input * window.horizontal.input;
  const ChannelwiseParams params = {window, pixels * channels, Divisor(channels)};
  return {"weir:pool", [=, &gpu]() -> Result<std::unique_ptr<Kernel>> {
            const char* entry = image ? "PoolGradient<true>" : "PoolGradient<false>";
            WEIR_ASSIGN_OR_RETURN(const Function* function, gpu.FunctionFor({"window.cuh", entry}));
            KernelNeeds needs;
            for (int i = 0; i < gradient; ++i) {
              if (i != image) needs.unread_inputs.push_back(i);
            }
            return MakeKernel(needs, [=](Stream& stream, const KernelArgs& args) {
              return stream.Launch(*function, GridOf(params.count), params,
                                   args.inputs[image.value_or(gradient)], args.inputs[gradient],
                                   args.outputs[0]);
            });
          }};
}

Result<std::unique_ptr<Kernel>> WithEpilogue(Gpu& gpu, const Convolution& conv,
                                             std::unique_ptr<Kernel> sums) {
  if (!conv.bias && !conv.residual && conv.activation.kind == ActivationParams::kNone) return sums;
  const auto program = [](int width) -> Program {
    return {"epilogue.cuh", absl::Substitute("Finish<$0>", width)};
  };
  const ChannelwiseParams params = ChannelwiseParamsOf(conv);
  const bool packs = params.channels.value() % 4 == 0;
  WEIR_ASSIGN_OR_RETURN(const auto function, PackedFunction::Create(gpu, packs, program));
  const KernelNeeds needs = sums->needs();
  return MakeKernel(needs, [=, sums = std::move(sums)](Stream& stream, const KernelArgs& args) {
    WEIR_RETURN_IF_ERROR(sums->Run(args));
    return function.Launch(stream, params.count, params, conv.BiasIn(args), conv.ResidualIn(args),
                           args.outputs[0]);
  });
}

}  // namespace weir::cuda
