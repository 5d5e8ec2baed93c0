// The statistics of a batch, and the gradient of normalising by them.

#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/reduce.h"
#include "weir/ops/geometry/batch_norm_params.h"

namespace weir::cuda {
namespace {

constexpr std::string_view kNormalizeFile = "normalize.cuh";

NormalizeParams NormalizeParamsOf(const Shape& images) {
  return {CountOf(images), Divisor(static_cast<int>(images.sizes().back()))};
}

Result<Reduction> OverPixels(Gpu& gpu, std::string_view op, const NormalizeParams& params) {
  const int channels = params.channels.value();
  return Reduction::Create(gpu, op, {params.count / channels, channels}, {true, false});
}

// An empty batch has its sums all the same.
Status LaunchIfAny(Stream& stream, const Function& function, const NormalizeParams& params,
                   const auto*... pointers) {
  if (params.count == 0) return {};
  return stream.Launch(function, GridOf(params.count), params, pointers...);
}

// The variance is that of the deviations from the mean, which a large mean does not spoil.
Result<std::unique_ptr<Kernel>> PrepareMoments(const Problem& problem, Gpu& gpu) {
  const NormalizeParams params = NormalizeParamsOf(problem.input(0).shape);
  WEIR_ASSIGN_OR_RETURN(const Reduction mean, OverPixels(gpu, "Mean", params));
  WEIR_ASSIGN_OR_RETURN(const Function* square,
                        gpu.FunctionFor({kNormalizeFile, "SquareDeviations"}));
  ScratchLayout layout(mean.scratch_bytes());
  const ScratchPart squares = layout.Add(kFloat32, params.count);
  return MakeKernel({layout.bytes()}, [=](Stream& stream, const KernelArgs& args) {
    WEIR_RETURN_IF_ERROR(mean.Launch(stream, args.inputs[0], args.outputs[0], args.scratch));
    WEIR_RETURN_IF_ERROR(
        LaunchIfAny(stream, *square, params, args.inputs[0], args.outputs[0], squares.In(args)));
    return mean.Launch(stream, squares.In(args), args.outputs[1], args.scratch);
  });
}

Result<std::unique_ptr<Kernel>> PrepareGradient(const Problem& problem, Gpu& gpu) {
  NormalizeParams params = NormalizeParamsOf(problem.input(0).shape);
  params.epsilon = problem.params<BatchNormParams>().epsilon;
  params.training = problem.params<BatchNormParams>().training;
  WEIR_ASSIGN_OR_RETURN(const Reduction sum, OverPixels(gpu, "Sum", params));
  WEIR_ASSIGN_OR_RETURN(const Function* terms, gpu.FunctionFor({kNormalizeFile, "ScaleTerms"}));
  WEIR_ASSIGN_OR_RETURN(const Function* images, gpu.FunctionFor({kNormalizeFile, "ImageGradient"}));
  return MakeKernel({sum.scratch_bytes()}, [=](Stream& stream, const KernelArgs& args) {
    const void *dy = args.inputs[0], *x = args.inputs[1], *scale = args.inputs[2];
    const void *mean = args.inputs[3], *variance = args.inputs[4];
    void *dx = args.outputs[0], *d_scale = args.outputs[1], *d_offset = args.outputs[2];
    // The terms wait where the result will go.
    WEIR_RETURN_IF_ERROR(LaunchIfAny(stream, *terms, params, dy, x, mean, variance, dx));
    WEIR_RETURN_IF_ERROR(sum.Launch(stream, dx, d_scale, args.scratch));
    WEIR_RETURN_IF_ERROR(sum.Launch(stream, dy, d_offset, args.scratch));
    return LaunchIfAny(stream, *images, params, dy, x, scale, mean, variance, d_scale, d_offset,
                       dx);
  });
}

constexpr char kNormalizeName[] = "weir:batch_norm";

constexpr GpuKernels kNormalizeRows[] = {
    {"FusedBatchNormGrad", TakesFloat32, OfferOne<PrepareGradient, kNormalizeName>},
    {"_Moments", TakesFloat32, OfferOne<PrepareMoments, kNormalizeName>},
};

}  // namespace

std::span<const GpuKernels> NormalizeKernels() { return kNormalizeRows; }

}  // namespace weir::cuda
