// Ops that rescale a tensor by its statistics. Channels are the second axis.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/geometry/window.h"
#include "weir/ops/image.h"
#include "weir/ops/image_format.h"
#include "weir/ops/pool.h"

namespace weir::onnx {
namespace {

struct Standardized {
  Output mean, variance, deviation, result;
};

// These are the steps in which exporters write it out, so that one rule can fuse both.
Standardized Standardize(const Output& x, const Ints& axes, float epsilon) {
  const Output mean = Mean(x, axes, kKeepDims), centred = x - mean;
  const Output variance = Mean(Square(centred), axes, kKeepDims);
  const Output deviation = Sqrt(variance + epsilon);
  return {mean, variance, deviation, centred / deviation};
}

float EpsilonOf(Call& call) { return call.Float("epsilon", 1e-5F); }

// The input in the dtype of the statistics, and the axes over which they are taken.
Result<std::pair<Output, Ints>> TrailingAxes(Call& call) {
  const Output x = call.input(0);
  WEIR_ASSIGN_OR_RETURN(const DType stash, call.Type("stash_type", kFloat32));
  const Output wide = x.dtype() == kFloat64 ? x : Widened(CastTo(x, stash));
  const int64_t given = call.Int("axis", -1);
  if (given == -1) return std::pair(wide, Ints{-1});
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(x, given));
  return std::pair(wide, Consecutive(axis - x.shape().rank(), 0));
}

// The node as one op, if it is over the last axis and no input needs a cast or a broadcast.
std::optional<Output> AsLayerNorm(Call& call, const Output& x, const Ints& axes, bool centred) {
  const int64_t width = x.shape().rank() > 0 ? x.shape().sizes().back() : kAny;
  if (axes != Ints{-1} || width == kAny || call.num_outputs() != 1) return std::nullopt;
  std::vector<Input> inputs = {x};
  for (int i = 1; call.has(i); ++i) {
    if (call.input(i).dtype() != x.dtype() || call.input(i).shape() != Shape{width})
      return std::nullopt;
    inputs.emplace_back(call.input(i));
  }
  return LayerNorm(inputs, {EpsilonOf(call), centred});
}

Lowered LowerLayerNormalization(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const auto trailing, TrailingAxes(call));
  if (const auto whole = AsLayerNorm(call, trailing.first, trailing.second, true)) return *whole;
  WEIR_ASSIGN_OR_RETURN(const DType stash, call.Type("stash_type", kFloat32));
  const Standardized standard = Standardize(trailing.first, trailing.second, EpsilonOf(call));
  Output y = CastTo(standard.result, call.input(0).dtype()) * call.input(1);
  if (call.has(2)) y = y + call.input(2);
  if (call.num_outputs() == 1) return y;
  return Outputs{y, CastTo(standard.mean, stash), CastTo(Reciprocal(standard.deviation), stash)};
}

Lowered LowerRmsNormalization(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const auto trailing, TrailingAxes(call));
  const auto& [x, axes] = trailing;
  if (const auto whole = AsLayerNorm(call, x, axes, false)) return *whole;
  const Output root = Sqrt(Mean(Square(x), axes, kKeepDims) + EpsilonOf(call));
  const Output y = CastTo(x / root, call.input(1).dtype()) * call.input(1);
  return call.wants(1) ? Outputs{y, Reciprocal(root)} : Outputs(y);
}

// Input `position`, which has an element for each channel, to broadcast with `x`.
Output PerChannel(const Call& call, int position, const Output& x) {
  const int rank = x.shape().rank();
  return AlongAxis(CastTo(call.input(position), x.dtype()), std::min(rank - 1, 1), rank);
}

Lowered LowerBatchNormalization(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Output x = Widened(call.input(0));
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 1));
  if (!call.Flag("spatial", true)) return Unimplemented("that is not spatial");
  call.Ignore("is_test");
  const float momentum = call.Float("momentum", 0.9F), epsilon = EpsilonOf(call);
  const Output scale = PerChannel(call, 1, x), offset = PerChannel(call, 2, x);
  const Output mean = PerChannel(call, 3, x), variance = PerChannel(call, 4, x);
  if (!call.Flag("training_mode")) {
    if (call.wants(1)) return Unimplemented("that trains, before opset 14");
    // One product and one sum, which fold into a convolution.
    const Output factor = scale / Sqrt(variance + epsilon);
    return CastTo(x * factor + (offset - mean * factor), dtype);
  }
  Ints axes = Consecutive(2, rank);
  axes.push_back(0);
  const Standardized batch = Standardize(x, axes, epsilon);
  const auto running = [&](const Output& old, const Output& now) {
    return CastTo(Reshape(old * momentum + now * (1 - momentum), {-1}), call.input(3).dtype());
  };
  return Outputs{CastTo(batch.result * scale + offset, dtype), running(mean, batch.mean),
                 running(variance, batch.variance)};
}

Lowered LowerInstanceNormalization(Call& call) {
  const Output x = Widened(call.input(0));
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 2));
  const Output unit = Standardize(x, Consecutive(2, rank), EpsilonOf(call)).result;
  return CastTo(unit * PerChannel(call, 1, x) + PerChannel(call, 2, x), call.input(0).dtype());
}

Lowered LowerGroupNormalization(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Output x = Widened(call.input(0));
  WEIR_RETURN_IF_ERROR(KnownRank(x, 2).status());
  call.Ignore("stash_type");
  const Output count = call.Scalar(call.Required<int64_t>("num_groups"));
  const Output groups = Reshaped(call, x, Stack({Dim(x, 0), count, call.Scalar(-1)}));
  WEIR_RETURN_IF_ERROR(groups.status());
  Output y = Standardize(groups, {2}, EpsilonOf(call)).result;
  // Before opset 21 the scale and the offset have an element for each group.
  const Output& like = call.opset() < 21 ? groups : x;
  if (call.opset() >= 21) y = Reshaped(call, y, Dims(x));
  y = y * PerChannel(call, 1, like) + PerChannel(call, 2, like);
  return CastTo(call.opset() < 21 ? Reshaped(call, y, Dims(x)) : y, dtype);
}

Lowered LowerMeanVarianceNormalization(Call& call) {
  const Output x = Widened(call.input(0));
  const Standardized standard = Standardize(x, call.List("axes", {0, 2, 3}), 0);
  const Output deviation = standard.deviation + call.Float("epsilon", 1e-9F);
  return CastTo((x - standard.mean) / deviation, call.input(0).dtype());
}

Lowered LowerLpNormalization(Call& call) {
  const Output x = Widened(call.input(0));
  const int64_t axis = call.Int("axis", -1), p = call.Int("p", 2);
  if (p != 1 && p != 2) return InvalidArgument("p is ", p, " but must be 1 or 2");
  const Output norm = p == 1 ? Sum(Abs(x), axis, kKeepDims) : Sqrt(Sum(Square(x), axis, kKeepDims));
  return CastTo(DivNoNan(x, norm), call.input(0).dtype());
}

Lowered LowerLrn(Call& call) {
  const Output x = call.input(0);
  const auto size = call.Required<int64_t>("size");
  const float alpha = call.Float("alpha", 1e-4F), beta = call.Float("beta", 0.75F);
  const float bias = call.Float("bias", 1);
  if (size < 1 || size > kLargestSetting) return InvalidArgument("its size is ", size);
  if (size % 2 == 1 && x.shape().rank() == 4 && x.dtype() != kFloat64) {
    return ToNchw(LocalResponseNorm(ToNhwc(x), {size / 2, bias, alpha / size, beta}));
  }
  // The channels become the height of an image, which is pooled.
  const Output wide = Widened(x), sizes = Join({Dims(x, 0, 2), call.Vector({-1, 1})});
  const Output squares = Pad(Reshaped(call, Square(wide), sizes),
                             {{0, 0}, {(size - 1) / 2, size / 2}, {0, 0}, {0, 0}});
  const Output means = AvgPool(squares, {.window = {size, 1}, .strides = Extent2{}});
  return CastTo(wide / Pow(Reshaped(call, means, Dims(x)) * alpha + bias, beta), x.dtype());
}

constexpr OpRow kNormalizationRows[] = {
    {"BatchNormalization", 5, LowerBatchNormalization},
    {"GroupNormalization", 3, LowerGroupNormalization},
    {"InstanceNormalization", 3, LowerInstanceNormalization},
    {"LRN", 1, LowerLrn},
    {"LayerNormalization", {2, 3}, LowerLayerNormalization},
    {"LpNormalization", 1, LowerLpNormalization},
    {"MeanVarianceNormalization", 1, LowerMeanVarianceNormalization},
    {"RMSNormalization", 2, LowerRmsNormalization},
    {"SimplifiedLayerNormalization", 2, LowerRmsNormalization},  // ONNX Runtime's name for it.
};

}  // namespace

std::span<const OpRow> NormalizationRows() { return kNormalizationRows; }

}  // namespace weir::onnx
