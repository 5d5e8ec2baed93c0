// The statistics of a batch, and the gradient of normalising by them.

#include "absl/strings/substitute.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/formulas.h"
#include "weir/ops/cuda/reduce.h"
#include "weir/ops/geometry/batch_norm_params.h"

namespace weir::cuda {
namespace {

// [pixels, channels].
Shape PixelsOf(const Shape& images) {
  const int64_t channels = images.sizes().back();
  return {images.num_elements() / channels, channels};
}

// Stores the two results of `reducer` for each channel.
void AddOverPixels(Sequence& sequence, std::string_view reducer, const Chain& chain,
                   const Array& first, const Array& second) {
  AddReduction(sequence, reducer, chain, {true, false}, first, second);
}

// A pair of sums has one dtype, which the outputs need not share. This stands for one of them, and
// PutInPlace completes it.
Array WideFor(Sequence& sequence, const Array& output) {
  return output.dtype == kFloat32 ? output : sequence.Scratch(kFloat32, output.count);
}
void PutInPlace(Sequence& sequence, const Array& wide, const Array& output) {
  if (wide.home != Array::kOutput) AddMap(sequence, Chain::Of(wide, {wide.count}), output);
}

void BuildMoments(Sequence& sequence, const Problem& problem) {
  const Array mean = WideFor(sequence, Array::Output(problem, 0));
  const Array variance = WideFor(sequence, Array::Output(problem, 1));
  AddOverPixels(sequence, "Moments",
                Chain::Of(Array::Input(problem, 0), PixelsOf(problem.input(0).shape)), mean,
                variance);
  PutInPlace(sequence, mean, Array::Output(problem, 0));
  PutInPlace(sequence, variance, Array::Output(problem, 1));
}

void BuildBatchNormGradient(Sequence& sequence, const Problem& problem) {
  enum Position : uint8_t { kDy, kImages, kScale, kMean, kVariance };
  const auto& params = problem.params<BatchNormParams>();
  const Shape images = PixelsOf(problem.input(kDy).shape), vector = {images[1]};
  const Array d_scale = WideFor(sequence, Array::Output(problem, 1));
  const Array d_offset = WideFor(sequence, Array::Output(problem, 2));

  Chain terms(images);
  const auto read = [&](Chain& chain, Position input) {
    return chain.Read(Array::Input(problem, input), input <= kImages ? images : vector);
  };
  const std::string dy = read(terms, kDy), x = read(terms, kImages), mean = read(terms, kMean);
  const std::string inverse = terms.Let(
      "float",
      absl::Substitute("rsqrtf($0 + $1)", read(terms, kVariance), Literal(params.epsilon)));
  const std::string unit = terms.Let("float", absl::Substitute("($0 - $1) * $2", x, mean, inverse));

  Chain dx = terms;
  terms.Let("Two<float>", absl::Substitute("{$0 * $1, $0}", dy, unit));
  AddOverPixels(sequence, "TwoSums<float>", terms, d_scale, d_offset);

  std::string residue = dy;
  if (params.training) {
    const std::string slope = dx.Read(d_scale, vector), shift = dx.Read(d_offset, vector);
    residue = dx.Let("float", absl::Substitute("$0 - ($1 + $2 * $3) * $4", dy, shift, unit, slope,
                                               dx.Number(1 / static_cast<float>(images[0]))));
  }
  dx.Let("float", absl::Substitute("$0 * $1 * $2", residue, read(dx, kScale), inverse));
  AddMap(sequence, dx, Array::Output(problem, 0));
  PutInPlace(sequence, d_scale, Array::Output(problem, 1));
  PutInPlace(sequence, d_offset, Array::Output(problem, 2));
}

constexpr char kNormalizeName[] = "weir:batch_norm";

constexpr GpuKernels kNormalizeRows[] = {
    {"FusedBatchNormGrad",
     GivesSingles,
     OfferSequence<BuildBatchNormGradient, kNormalizeName>,
     false,
     {Narrowing::kPasses}},
    {"_Moments",
     GivesSingles,
     OfferSequence<BuildMoments, kNormalizeName>,
     false,
     {Narrowing::kAccepts}},
};

}  // namespace

std::span<const GpuKernels> NormalizeKernels() { return kNormalizeRows; }

}  // namespace weir::cuda
