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

float ByteScale(const Run& run) {
  const float step = std::abs(run.Extreme()) / 127;
  return std::isnormal(step) ? step : 1;
}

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

Output FromNibbles(const Graph& graph, const std::vector<int8_t>& nibbles, Shape shape) {
  std::vector<uint8_t> pairs(nibbles.size() / 2);
  for (size_t i = 0; i < pairs.size(); ++i)
    pairs[i] = (nibbles[2 * i] + 8) | (nibbles[2 * i + 1] + 8) << 4;
  shape.set(2, shape[2] / 2);
  return Cast(UnpackBits(Const(graph, Tensor::Of(pairs, shape)), 4), kFloat32) - 8;
}

}  // namespace

Result<Output> InIntegers(const Graph& graph, const Tensor& weights, int first_channel,
                          int end_channel, Grain grain) {
  const std::span all(static_cast<const float*>(weights.data()), weights.num_elements());
  if (!std::ranges::all_of(all, [](float x) { return std::isfinite(x); }))
    return InvalidArgument("its weights are not all finite");
  const Shape& shape = weights.shape();
  const int64_t channels = AxesOf(shape, first_channel, end_channel).num_elements(),
                depth = std::ssize(all) / channels;
  const bool channels_first = first_channel == 0;
  const int64_t across = channels_first ? depth : 1, along = channels_first ? 1 : channels;

  const bool in_blocks =
      grain != Grain::kBytesByChannel && shape.rank() == 2 && depth % kBlock == 0;
  const bool nibbles = in_blocks && grain == Grain::kNibbleBlocks;
  const int64_t length = in_blocks ? kBlock : depth;

  // Blocks lie channel by channel, and the rest as the weights do.
  std::vector<float> scales;
  std::vector<int8_t> bytes(all.size());
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t first = 0; first < depth; first += length) {
      const Run run = {&all[channel * across + first * along], length, along};
      const float scale = scales.emplace_back(nibbles ? NibbleScale(run) : ByteScale(run));
      for (int64_t i = 0; i < length; ++i) {
        bytes[in_blocks ? channel * depth + first + i : channel * across + i * along] =
            static_cast<int8_t>(nibbles ? run.Rounded(i, scale, -8, 7)
                                        : run.Rounded(i, scale, -127, 127));
      }
    }
  }
  if (!in_blocks) {
    Shape by_channel = AxesOf(shape, first_channel, end_channel);
    if (channels_first) by_channel.push_back(1);
    return Cast(Const(graph, Tensor::Of(bytes, shape)), kFloat32) * Tensor::Of(scales, by_channel);
  }
  const Shape blocks = {channels, depth / kBlock, kBlock};
  const Output whole = nibbles ? FromNibbles(graph, bytes, blocks)
                               : Cast(Const(graph, Tensor::Of(bytes, blocks)), kFloat32);
  const Output rows =
      Reshape(whole * Tensor::Of(scales, {channels, blocks[1], 1}), {channels, depth});
  return channels_first ? rows : Transpose(rows, {1, 0});
}

}  // namespace weir
