// The image primitives. A plane is an image with one channel, so pooling has the layers' kernels.

#include "absl/strings/substitute.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/channelwise.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/launch.h"
#include "weir/ops/geometry/plane_job.h"

namespace weir::cuda {
namespace {

using enum image::Primitive;

// Padding is the columns of a 1x1 window, and cropping is padding by a negative amount.
Sweep SweepOf(const image::Job& job, const Sweep& sweep) {
  if (job.primitive != kCrop) return sweep;
  return {.pad_before = -sweep.pad_before, .input = sweep.output, .output = sweep.input};
}

Candidates OfferPlanes(const Problem& problem, const GpuContext& context) {
  Gpu& gpu = context.gpu;
  const Shape& last = problem.input(problem.num_inputs - 1).shape;
  if (last.num_elements() == 0) return {ZerosCandidate(problem)};
  const image::Job job =
      *image::Job::Of(problem.params<image::Request>(), problem.input(0).shape, last);
  const Result<WindowParams> window = ParamsOf(SweepOf(job, job.height), SweepOf(job, job.width));
  if (!window.ok()) return Refusal(window.status());
  if (job.primitive == kMaxPool) return {PoolCandidate(problem, gpu, /*maximum=*/true, *window, 1)};
  if (job.primitive == kMaxPoolBackward)
    return {PoolGradientCandidate(problem, gpu, /*maximum=*/true, *window, 1)};

  const bool margins = job.primitive == kPad || job.primitive == kCrop;
  const ChannelwiseParams params = {*window, CountOf(job.result),
                                    Divisor(margins ? 1 : static_cast<int>(job.channels)),
                                    Divisor(static_cast<int>(job.height.size * job.width.size))};
  const Program program = {
      "window.cuh", job.primitive == kCol2Im
                        ? "Col2Im"
                        : absl::Substitute("Im2Col<$0>", StorageOf(problem.output(0).dtype))};
  return {CandidateOf("weir:planes", problem, gpu, [=, &problem](Sequence& sequence) {
    sequence.Launch(program, GridOf(params.count), params, Array::Input(problem, 0),
                    Array::Output(problem));
  })};
}

constexpr GpuKernels kPlanesRows[] = {
    {"WeirCol2Im", TakesFloat32, OfferPlanes},          {"WeirCrop", GivesNoStrings, OfferPlanes},
    {"WeirIm2Col", GivesNoStrings, OfferPlanes},        {"WeirMaxPool", TakesFloat32, OfferPlanes},
    {"WeirMaxPoolBackward", TakesFloat32, OfferPlanes}, {"WeirPad", GivesNoStrings, OfferPlanes},
};

}  // namespace

std::span<const GpuKernels> PlaneKernels() { return kPlanesRows; }

}  // namespace weir::cuda
