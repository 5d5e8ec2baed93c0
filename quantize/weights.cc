#include "weir/quantize/weights.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"

namespace weir {
namespace {

constexpr int64_t kBlock = 32;

// The weights of one scale, which lie `stride` apart.
struct Run {
  float operator[](int64_t i) const { return first[i * stride]; }

  // The one that is furthest from zero.
  float Extreme() const {
    float extreme = 0;
    for (int64_t i = 0; i < count; ++i)
      extreme = std::abs((*this)[i]) > std::abs(extreme) ? (*this)[i] : extreme;
    return extreme;
  }

  int Rounded(int64_t i, float scale, int lowest, int highest) const {
    return std::clamp(static_cast<int>(std::nearbyint((*this)[i] / scale)), lowest, highest);
  }

  const float* first;
  int64_t count;
  int64_t stride;
};

// The extreme goes to -8, which has no positive twin. Clipping it a little often serves the rest
// better.
float NibbleScale(const Run& run) {
  float best = 1;
  double least = INFINITY;
  for (const float place : {-7.0F, -7.5F, -8.0F, -8.5F, -9.0F}) {
    const float scale = run.Extreme() / place;
    if (!std::isnormal(scale)) continue;
    double error = 0;
    for (int64_t i = 0; i < run.count; ++i)
      error += std::pow(run[i] - scale * static_cast<float>(run.Rounded(i, scale, -8, 7)), 2);
    if (error < least) std::tie(least, best) = std::pair(error, scale);
  }
  return best;
}

}  // namespace

Result<Output> InIntegers(const Graph& graph, const Tensor& weights, int first_channel,
                          int end_channel, WeightType type) {
  const std::span all(static_cast<const float*>(weights.data()), weights.num_elements());
  if (!std::ranges::all_of(all, [](float x) { return std::isfinite(x); }))
    return InvalidArgument("its weights are not all finite");
  const Shape& shape = weights.shape();
  const int64_t channels = AxesOf(shape, first_channel, end_channel).num_elements(),
                depth = std::ssize(all) / channels;
  const bool channels_first = first_channel == 0;
  const int64_t across = channels_first ? depth : 1, along = channels_first ? 1 : channels;

  if (type == kInt4Weights && shape.rank() == 2 && depth % kBlock == 0) {
    std::vector<float> scales;
    std::vector<uint8_t> pairs;
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t first = 0; first < depth; first += kBlock) {
        const Run run = {&all[channel * across + first * along], kBlock, along};
        const float scale = scales.emplace_back(NibbleScale(run));
        for (int64_t i = 0; i < kBlock; i += 2)
          pairs.push_back((run.Rounded(i, scale, -8, 7) + 8) |
                          (run.Rounded(i + 1, scale, -8, 7) + 8) << 4);
      }
    }
    const Output nibbles =
        UnpackBits(Const(graph, Tensor::Of(pairs, {channels, depth / kBlock, kBlock / 2})), 4);
    const Output rows =
        Reshape((Cast(nibbles, kFloat32) - 8) * Tensor::Of(scales, {channels, depth / kBlock, 1}),
                {channels, depth});
    return channels_first ? rows : Transpose(rows, {1, 0});
  }

  std::vector<float> scales;
  std::vector<int8_t> bytes(all.size());
  for (int64_t channel = 0; channel < channels; ++channel) {
    const Run run = {&all[channel * across], depth, along};
    const float step = std::abs(run.Extreme()) / 127,
                scale = scales.emplace_back(std::isnormal(step) ? step : 1);
    for (int64_t i = 0; i < depth; ++i)
      bytes[channel * across + i * along] = static_cast<int8_t>(run.Rounded(i, scale, -127, 127));
  }
  Shape by_channel = AxesOf(shape, first_channel, end_channel);
  if (channels_first) by_channel.push_back(1);
  return Cast(Const(graph, Tensor::Of(bytes, shape)), kFloat32) * Tensor::Of(scales, by_channel);
}

}  // namespace weir
