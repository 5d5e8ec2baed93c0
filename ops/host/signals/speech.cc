// The front end of TensorFlow's speech models.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/fourier.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/signals/families.h"
#include "weir/ops/math.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"

namespace weir::host {
namespace {

struct Framing {
  int32_t window;
  int32_t stride;
  bool squared;

  int32_t padded() const { return static_cast<int32_t>(std::bit_ceil<uint32_t>(window)); }
};

Params ParseFraming(AttrReader& attrs) {
  const int64_t window = ParseAtLeast(attrs, "window_size", 2);
  if (window > 1 << 30) attrs.Fail("window_size", "is over 2^30");
  return Params::Of(Framing{static_cast<int32_t>(window),
                            static_cast<int32_t>(ParseAtLeast(attrs, "stride", 1)),
                            attrs.Get<bool>("magnitude_squared")});
}

Result<Shape> SpectrogramShape(const Inference& node) {
  const auto& framing = node.params<Framing>();
  WEIR_ASSIGN_OR_RETURN(const Shape audio, Expect(node, 0, "the audio", {kAny, kAny}));
  return Shape{audio[1],
               audio[0] == kAny            ? kAny
               : audio[0] < framing.window ? 0
                                           : (audio[0] - framing.window) / framing.stride + 1,
               framing.padded() / 2 + 1};
}

// In float64, as a quiet frequency's logarithm would show the rounding of the loud ones.
std::vector<Output> LowerSpectrogram(const Node& node) {
  const auto& framing = node.params.as<Framing>();
  const Output audio = node.input(0), taps = Range(0, Const(GraphOf(audio), framing.window));
  const Output starts =
      Range(0, Maximum(SizeAlong(audio, 0) - (framing.window - 1), 0), framing.stride);
  const Output frames =
      Gather(Cast(Transpose(audio, {1, 0}), kFloat64), ExpandDims(starts, 1) + taps, {.axis = 1});
  const Output hann =
      0.5 - Cos(Cast(taps, kFloat64) * (2 * std::numbers::pi / framing.window)) * 0.5;
  const Output padded =
      Pad(frames * hann, {{0, 0}, {0, 0}, {0, framing.padded() - framing.window}});
  const Output power = Sum(Square(Fourier(ExpandDims(padded, 3), {.one_sided = true})), 3);
  return {Cast(framing.squared ? power : Sqrt(power), kFloat32)};
}

struct Cepstrum {
  double lowest;  // In hertz.
  double highest;
  int64_t bands;
  int64_t coefficients;
};

Params ParseCepstrum(AttrReader& attrs) {
  constexpr int64_t kMostBands = 1 << 12;
  const Cepstrum cepstrum = {attrs.Get<float>("lower_frequency_limit"),
                             attrs.Get<float>("upper_frequency_limit"),
                             ParseAtLeast(attrs, "filterbank_channel_count", 1),
                             ParseAtLeast(attrs, "dct_coefficient_count", 1)};
  if (!(cepstrum.lowest >= 0 && cepstrum.lowest < cepstrum.highest &&
        std::isfinite(cepstrum.highest)))
    attrs.Fail("lower_frequency_limit", "must be from 0 up to the upper limit");
  if (cepstrum.bands < cepstrum.coefficients || cepstrum.bands > kMostBands)
    attrs.Fail("filterbank_channel_count",
               absl::StrCat("must be from dct_coefficient_count up to ", kMostBands));
  return Params::Of(cepstrum);
}

Result<Shape> CepstrumShape(const Inference& node) {
  WEIR_RETURN_IF_ERROR(ExpectScalars(node, {1}));
  WEIR_ASSIGN_OR_RETURN(const Shape power,
                        Expect(node, 0, "the spectrogram", Shape::UnknownSizes(3)));
  if (power[2] == 0 || power[2] == 1)
    return InvalidArgument("the spectrogram must have at least 2 frequencies");
  return Shape{power[0], power[1], node.params<Cepstrum>().coefficients};
}

// Triangular bands at even steps of the mel scale, their logarithms, and a cosine transform.
Status ComputeCepstrum(const HostCall& call) {
  constexpr double kFloor = 1e-12;
  const auto [lowest, highest, bands, coefficients] = call.params<Cepstrum>();
  const int64_t bins = call.shape(0)[2];
  const int32_t rate = call.in<int32_t>(1)[0];
  if (rate <= 0) return InvalidArgument("the sample rate is ", rate, " but must be positive");
  const double spacing = 0.5 * rate / static_cast<double>(bins - 1),
               count = static_cast<double>(bands);
  if (highest / spacing >= static_cast<double>(bins))
    return InvalidArgument("the upper limit, ", highest, " Hz, is above half the sample rate");
  const auto first = static_cast<int64_t>(1.5 + lowest / spacing),
             last = static_cast<int64_t>(highest / spacing);
  const auto mel = [](double hertz) { return std::log1p(hertz / 700); };
  // With an unused band at each end, a bin is shared by the two bands on either side of its place.
  std::vector<double> places(bins), energies(bands + 3), cosines(coefficients * bands);
  for (int64_t bin = first; bin <= last; ++bin)
    places[bin] = std::clamp((mel(static_cast<double>(bin) * spacing) - mel(lowest)) /
                                 (mel(highest) - mel(lowest)),
                             0.0, 1.0) *
                  (count + 1);
  for (int64_t i = 0; i < coefficients; ++i) {
    for (int64_t band = 0; band < bands; ++band)
      cosines[i * bands + band] =
          std::sqrt(2 / count) * std::cos(std::numbers::pi / count * static_cast<double>(i) *
                                          (static_cast<double>(band) + 0.5));
  }
  for (int64_t frame = 0; frame < call.shape(0)[0] * call.shape(0)[1]; ++frame) {
    std::ranges::fill(energies, 0);
    for (int64_t bin = first; bin <= last; ++bin) {
      const auto band = static_cast<int64_t>(places[bin]);
      const double magnitude =
                       std::sqrt(static_cast<double>(call.in<float>(0)[frame * bins + bin])),
                   upper = places[bin] - static_cast<double>(band);
      energies[band] += magnitude * (1 - upper);
      energies[band + 1] += magnitude * upper;
    }
    for (double& energy : energies) energy = std::log(std::max(energy, kFloor));
    for (int64_t i = 0; i < coefficients; ++i)
      call.out<float>(0)[frame * coefficients + i] = static_cast<float>(
          std::inner_product(&energies[1], &energies[bands + 1], &cosines[i * bands], 0.0));
  }
  return {};
}

constexpr OpDef kSpeechOps[] = {
    Lowered("AudioSpectrogram",
            "input: float32 -> spectrogram: float32; window_size: int, stride: int, "
            "magnitude_squared: bool = false",
            InferWithShape<SpectrogramShape>, LowerSpectrogram, ParseFraming),
    Computed<InferWithShape<CepstrumShape>, ComputeCepstrum>(
        "Mfcc",
        "spectrogram: float32, sample_rate: int32 -> output: float32; upper_frequency_limit: float "
        "= 4000, lower_frequency_limit: float = 20, filterbank_channel_count: int = 40, "
        "dct_coefficient_count: int = 13",
        ParseCepstrum),
};

}  // namespace

std::span<const OpDef> SpeechOps() { return kSpeechOps; }

}  // namespace weir::host
