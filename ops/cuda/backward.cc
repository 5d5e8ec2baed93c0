#include "weir/ops/cuda/backward.h"

#include "weir/core/errors.h"
#include "weir/ops/cuda/copy.h"
#include "weir/ops/cuda/gemm.h"

namespace weir::cuda {
namespace {

// The image's gradient is dy, with stride - 1 zeros between its cells, under the flipped filter.
AxisParams ForImage(const AxisParams& axis) {
  return {.input = (axis.output.value() - 1) * axis.stride + 1,
          .output = Divisor(axis.input),
          .taps = axis.taps,
          .dilation = axis.dilation,
          .pad = (axis.taps.value() - 1) * axis.dilation - axis.pad};
}

// The filter's is the image under dy, where the batch and the input channels change places.
AxisParams ForFilter(const AxisParams& axis) {
  return {axis.input, axis.taps, axis.output, axis.dilation, axis.stride, axis.pad};
}

Convolution AsForward(const Convolution& conv) {
  const auto& [v, h] = conv.window;
  const bool image = conv.computes == Convolution::kImage;
  return {.batch = image ? conv.batch : conv.input_channels,
          .window = image ? WindowParams{ForImage(v), ForImage(h)}
                          : WindowParams{ForFilter(v), ForFilter(h)},
          .groups = conv.groups,
          .input_channels = image ? conv.output_channels : conv.batch,
          .output_channels = image ? conv.input_channels : conv.output_channels,
          .math = conv.math};
}

// From [taps, inputs, groups, outputs] to [taps in reverse, outputs, groups, inputs].
Result<Mover> FlipFilter(Gpu& gpu, const Convolution& conv) {
  const int64_t taps = conv.depth() / conv.input_channels;
  const int64_t outputs = conv.output_channels, all = conv.groups * outputs;
  const int64_t tap = conv.input_channels * all;
  const Shape shape{taps, outputs, conv.groups, conv.input_channels};
  const LoopNest loops(shape, {{-tap, 1, outputs, all}}, StridesOf(shape));
  return Mover::Create(gpu, kFloat32, {.start = {(taps - 1) * tap, 0}, .loops = loops});
}

Result<std::unique_ptr<Kernel>> PrepareImageGradient(Gpu& gpu, const Convolution& conv,
                                                     std::shared_ptr<const Kernel> gemm) {
  const auto& [v, h] = conv.window;
  const int channels = conv.groups * conv.output_channels;
  const Shape dense{conv.batch, v.output.value(), h.output.value(), channels};
  const Shape spread{conv.batch, ForImage(v).input, ForImage(h).input, channels};
  const int64_t spread_count = spread == dense ? 0 : spread.num_elements();
  if (spread_count == kAny || spread_count > kMaxElements) return TooLarge("the spread gradient");
  std::vector<int64_t> strides = StridesOf(spread);
  strides[1] *= v.stride;
  strides[2] *= h.stride;
  WEIR_ASSIGN_OR_RETURN(
      const Mover spreader,
      Mover::Create(gpu, kFloat32, {.loops = {dense, StridesOf(dense), strides}}));
  WEIR_ASSIGN_OR_RETURN(const Mover flipper, FlipFilter(gpu, conv));

  ScratchLayout layout(gemm->needs().scratch_bytes);
  const ScratchPart filter = layout.Add(kFloat32, conv.depth() * channels);
  const ScratchPart cells = layout.Add(kFloat32, spread_count);
  return MakeKernel(
      {layout.bytes(), {0}}, [=, gemm = std::move(gemm)](Stream& stream, const KernelArgs& args) {
        const void* dy = args.inputs[2];
        if (spread_count != 0) {
          WEIR_RETURN_IF_ERROR(stream.Fill(cells.In(args), 0, spread_count * sizeof(float)));
          WEIR_RETURN_IF_ERROR(
              spreader.Launch(stream, std::exchange(dy, cells.In(args)), cells.In(args)));
        }
        WEIR_RETURN_IF_ERROR(flipper.Launch(stream, args.inputs[1], filter.In(args)));
        return RunOn(*gemm, args, dy, filter.In(args), args.outputs[0]);
      });
}

Result<std::unique_ptr<Kernel>> PrepareFilterGradient(Gpu& gpu, const Convolution& conv,
                                                      std::shared_ptr<const Kernel> gemm) {
  const auto& [v, h] = conv.window;
  const int channels = conv.groups * conv.output_channels;
  const Shape x_shape{conv.batch, v.input * h.input * conv.groups, conv.input_channels};
  const Shape dy_shape{conv.batch, conv.rows() / conv.batch, channels};
  const Shape sums_shape{conv.input_channels, conv.depth() / conv.input_channels, channels};
  WEIR_ASSIGN_OR_RETURN(const Mover move_x, Mover::Transposing(gpu, x_shape, {2, 1, 0}));
  WEIR_ASSIGN_OR_RETURN(const Mover move_dy, Mover::Transposing(gpu, dy_shape, {1, 0, 2}));
  WEIR_ASSIGN_OR_RETURN(const Mover move_sums, Mover::Transposing(gpu, sums_shape, {1, 0, 2}));

  ScratchLayout layout(gemm->needs().scratch_bytes);
  const ScratchPart x = layout.Add(kFloat32, x_shape.num_elements());
  const ScratchPart dy = layout.Add(kFloat32, dy_shape.num_elements());
  const ScratchPart sums = layout.Add(kFloat32, sums_shape.num_elements());
  return MakeKernel(
      {layout.bytes(), {1}}, [=, gemm = std::move(gemm)](Stream& stream, const KernelArgs& args) {
        WEIR_RETURN_IF_ERROR(move_x.Launch(stream, args.inputs[0], x.In(args)));
        WEIR_RETURN_IF_ERROR(move_dy.Launch(stream, args.inputs[2], dy.In(args)));
        WEIR_RETURN_IF_ERROR(RunOn(*gemm, args, x.In(args), dy.In(args), sums.In(args)));
        return move_sums.Launch(stream, sums.In(args), args.outputs[0]);
      });
}

}  // namespace

Candidates BackwardCandidates(Gpu& gpu, const Convolution& conv) {
  Candidates candidates = GemmCandidates(gpu, AsForward(conv));
  for (Candidate& candidate : candidates) {
    candidate.prepare =
        [&gpu, conv, forward = std::move(candidate.prepare)]() -> Result<std::unique_ptr<Kernel>> {
      WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> gemm, forward());
      return conv.computes == Convolution::kImage
                 ? PrepareImageGradient(gpu, conv, std::move(gemm))
                 : PrepareFilterGradient(gpu, conv, std::move(gemm));
    };
  }
  return candidates;
}

}  // namespace weir::cuda
