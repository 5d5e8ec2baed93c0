// Resizes in which each cell is a weighted sum along the height, and then along the width.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/images/families.h"

namespace weir::host {
namespace {

// What each cell of the result takes along one axis.
struct Taps {
  struct Tap {
    int64_t cell;
    float weight;
  };

  void Add(int64_t cell, int64_t size, float weight) {
    all.push_back({std::clamp<int64_t>(cell, 0, size - 1), weight});
  }

  void EndCell(bool normalised) {
    const std::span own = std::span(all).subspan(starts.back());
    const float sum =
        std::accumulate(own.begin(), own.end(), 0.0F,
                        [](float total, const Tap& tap) { return total + tap.weight; });
    for (Tap& tap : own)
      tap.weight /=
          normalised && std::abs(sum) >= 1000 * std::numeric_limits<float>::min() ? sum : 1;
    starts.push_back(std::ssize(all));
  }

  std::span<const Tap> Of(int64_t cell) const {
    return std::span(all).subspan(starts[cell], starts[cell + 1] - starts[cell]);
  }

  std::vector<Tap, ChargedAllocator<Tap>> all;
  Ints starts = {0};
};

// `kTapsOf` takes the call, the axis (0 for the height), and the sizes before and after.
template <auto kTapsOf>
Status Resample(const HostCall& call) {
  const Shape &from = call.shape(0), &to = call.output(0).shape();
  WEIR_ASSIGN_OR_RETURN(const Taps down, kTapsOf(call, 0, from[1], to[1]));
  WEIR_ASSIGN_OR_RETURN(const Taps across, kTapsOf(call, 1, from[2], to[2]));
  const int64_t channels = from[3], length = from[2] * channels;
  std::vector<float> line(length);
  float* cell = call.out<float>(0).data();
  for (int64_t row = 0; row < to[0] * to[1]; ++row) {
    std::ranges::fill(line, 0);
    for (const Taps::Tap tap : down.Of(row % to[1])) {
      const float* source = &call.in<float>(0)[(row / to[1] * from[1] + tap.cell) * length];
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) line[i] += source[i] * tap.weight;
    }
    for (int64_t column = 0; column < to[2]; ++column, cell += channels) {
      std::fill_n(cell, channels, 0);
      for (const auto [x, weight] : across.Of(column)) {
        for (int64_t i = 0; i < channels; ++i) cell[i] += line[x * channels + i] * weight;
      }
    }
  }
  return {};
}

struct Alignment {
  bool corners;
  bool half_pixel;

  float ScaleOf(int64_t from, int64_t to) const {
    return corners && to > 1 ? static_cast<float>(from - 1) / static_cast<float>(to - 1)
                             : static_cast<float>(from) / static_cast<float>(to);
  }
};

Params ParseAlignment(AttrReader& attrs) {
  const Alignment alignment = {attrs.Get<bool>("align_corners"),
                               attrs.Optional("half_pixel_centers", false)};
  if (alignment.corners && alignment.half_pixel)
    attrs.Fail("align_corners", "cannot go with 'half_pixel_centers'");
  return Params::Of(alignment);
}

Status InferResized(Inference& node) { return InferResampled(node, 1); }

// Keys's kernel, whose slope at 1 is `slope`.
float Cubic(float x, float slope) {
  return x >= 2   ? 0
         : x >= 1 ? ((x - 5) * x + 8) * x * slope - 4 * slope
                  : ((slope + 2) * x - (slope + 3)) * x * x + 1;
}

Result<Taps> BicubicTaps(const HostCall& call, int /*axis*/, int64_t from, int64_t to) {
  constexpr float kSteps = 1024;  // TensorFlow takes its weights from a table of this size.
  const auto& alignment = call.params<Alignment>();
  const float scale = alignment.ScaleOf(from, to), half = alignment.half_pixel ? 0.5F : 0;
  Taps taps;
  for (int64_t i = 0; i < to; ++i) {
    const float place = (static_cast<float>(i) + half) * scale - half, whole = std::floor(place),
                rest = std::rint((place - whole) * kSteps) / kSteps;
    for (int offset = -1; offset <= 2; ++offset) {
      const int64_t cell = static_cast<int64_t>(whole) + offset;
      if (!alignment.half_pixel || (cell >= 0 && cell < from))
        taps.Add(cell, from,
                 Cubic(std::abs(static_cast<float>(offset) - rest),
                       alignment.half_pixel ? -0.5F : -0.75F));
    }
    taps.EndCell(alignment.half_pixel);
  }
  return taps;
}

Result<Taps> AreaTaps(const HostCall& call, int /*axis*/, int64_t from, int64_t to) {
  const float scale = call.params<Alignment>().ScaleOf(from, to);
  Taps taps;
  for (int64_t i = 0; i < to; ++i) {
    const float start = static_cast<float>(i) * scale, end = static_cast<float>(i + 1) * scale;
    if (scale == 0) taps.Add(0, from, 1);
    for (auto cell = static_cast<int64_t>(start); static_cast<float>(cell) < end; ++cell) {
      taps.Add(cell, from,
               (std::min(end, static_cast<float>(cell + 1)) -
                std::max(start, static_cast<float>(cell))) /
                   scale);
    }
    taps.EndCell(/*normalised=*/false);
  }
  return taps;
}

struct Filter {
  float radius;
  float (*weight)(float distance);
  bool antialias = false;
};

template <int kRadius>
float Lanczos(float x) {
  constexpr float kPi = std::numbers::pi_v<float>;
  return x > kRadius ? 0
         : x <= 1e-3F
             ? 1
             : kRadius * std::sin(kPi * x) * std::sin(kPi * x / kRadius) / (kPi * kPi * x * x);
}

float Mitchell(float x) {
  return x >= 2   ? 0
         : x >= 1 ? ((-7 * x + 36) * x - 60) * x / 18 + 16.0F / 9
                  : (7 * x - 12) * x * x / 6 + 8.0F / 9;
}

Params ParseFilter(AttrReader& attrs) {
  constexpr Filter kFilters[] = {
      {1, Lanczos<1>},
      {3, Lanczos<3>},
      {5, Lanczos<5>},
      {1.5F, [](float x) { return x >= 1.5F ? 0 : std::exp(-2 * x * x); }},
      {1, [](float x) { return x < 0.5F    ? 1
                               : x == 0.5F ? 0.5F
                                           : 0; }},
      {1, [](float x) { return std::max(1 - x, 0.0F); }},
      {2, [](float x) { return Cubic(x, -0.5F); }},
      {2, Mitchell}};
  Filter filter = kFilters[ParseChoice(attrs, "kernel_type",
                                       {"lanczos1", "lanczos3", "lanczos5", "gaussian", "box",
                                        "triangle", "keyscubic", "mitchellcubic"})];
  filter.antialias = attrs.Get<bool>("antialias");
  return Params::Of(filter);
}

Status InferScaled(Inference& node) {
  for (const int i : {2, 3})
    WEIR_RETURN_IF_ERROR(Expect(node, i, "the scale and the translation", {2}).status());
  return InferResampled(node, 1);
}

Result<Taps> FilterTaps(const HostCall& call, int axis, int64_t from, int64_t to) {
  const auto& filter = call.params<Filter>();
  const float scale = call.in<float>(2)[axis], step = 1 / scale,
              shift = -step * call.in<float>(3)[axis];
  if (!(scale > 0) || !std::isfinite(step))
    return InvalidArgument("the scale is ", scale, " but must be positive");
  const float stretch = filter.antialias ? std::max(step, 1.0F) : 1,
              size = static_cast<float>(from);
  Taps taps;
  for (int64_t i = 0; i < to; ++i) {
    if (const float place = (static_cast<float>(i) + 0.5F) * step + shift;
        place >= 0 && place <= size) {
      const auto first = static_cast<int64_t>(
          std::clamp(std::ceil(place - filter.radius * stretch - 0.5F), 0.0F, size - 1));
      const auto last = static_cast<int64_t>(
          std::clamp(std::floor(place + filter.radius * stretch - 0.5F), 0.0F, size - 1));
      for (int64_t cell = first; cell <= last; ++cell)
        taps.Add(
            cell, from,
            filter.weight(std::abs((static_cast<float>(cell) + 0.5F - place) * (1 / stretch))));
    }
    taps.EndCell(/*normalised=*/true);
  }
  return taps;
}

constexpr OpDef kResizingOps[] = {
    InFloat32(Computed<InferResized, Resample<AreaTaps>>(
        "ResizeArea",
        {"images: T, size: int32 -> resized_images: float32; align_corners: bool = false",
         kNumbers},
        ParseAlignment, {1, 1})),
    InFloat32(Computed<InferResized, Resample<BicubicTaps>>(
        "ResizeBicubic",
        {"images: T, size: int32 -> resized_images: float32; align_corners: bool = false, "
         "half_pixel_centers: bool = false",
         kNumbers},
        ParseAlignment, {1, 1})),
    InFloat32(Computed<InferScaled, Resample<FilterTaps>>(
        "ScaleAndTranslate",
        {"images: T, size: int32, scale: float32, translation: float32 -> resized_images: float32; "
         "kernel_type: string = 'lanczos3', antialias: bool = true",
         kNumbers},
        ParseFilter, {1, 1})),
};

}  // namespace

std::span<const OpDef> ResizingOps() { return kResizingOps; }

}  // namespace weir::host
