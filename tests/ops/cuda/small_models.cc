#include "tests/ops/cuda/small_models.h"

#include <cmath>

#include "weir/core/memory.h"

namespace weir {
namespace {

constexpr int64_t kWidth = 64, kHeads = 2, kHeadSize = kWidth / kHeads, kKnownWords = 40;

// To [batch, heads, time, size].
Output Heads(const Output& x) {
  return Transpose(Reshape(x, {x.shape()[0], x.shape()[1], -1, kHeadSize}), {0, 2, 1, 3});
}

}  // namespace

Tensor SmallModels::Random(const Shape& shape, float low, float high) {
  std::vector<float> values(shape.num_elements());
  for (float& value : values) value = std::uniform_real_distribution(low, high)(random_);
  return *StoredAs(dtype_, Tensor::Of(values, shape));
}

// They keep the size of what they multiply.
Output SmallModels::Weights(const Shape& shape) {
  const float limit = std::sqrt(3.0F * shape.sizes().back() / shape.num_elements());
  return Const(graph, shape.rank() == 1 ? Random(shape, -0.3, 0.3) : Random(shape, -limit, limit));
}

Output SmallModels::Fed(const Tensor& value) {
  Output input =
      Placeholder(graph, "x" + std::to_string(feeds.size()), value.dtype(), value.shape());
  feeds.push_back({input, value});
  return input;
}

Output SmallModels::Tokens(const Shape& shape, int64_t end) {
  std::vector<int64_t> ids(shape.num_elements());
  for (int64_t& id : ids) id = std::uniform_int_distribution<int64_t>(0, end - 1)(random_);
  return Fed(Tensor::Of(ids, shape));
}

Output SmallModels::Dense(const Output& x, int64_t units) {
  const Output product = BatchMatMul(x, Weights({x.shape().sizes().back(), units}));
  return product + Weights({units});
}

Output SmallModels::Normalised(const Output& sums) {
  const auto vector = [&](float low, float high) {
    return Cast(Const(graph, Random({sums.shape()[3]}, low, high)), kFloat32);
  };
  const std::vector<Output> vectors = {vector(0.5, 1.5), vector(-0.3, 0.3), vector(-0.3, 0.3),
                                       vector(0.5, 1.5)};
  return BatchNorm(sums, vectors[0], vectors[1], vectors[2], vectors[3]);
}

Output SmallModels::ConvNorm(const Output& x, int64_t channels, int64_t side, int64_t stride) {
  return Normalised(Conv2D(x, Weights({side, side, x.shape()[3], channels}),
                           {.strides = {stride, stride}, .padding = kSame}));
}

Output SmallModels::Norm(const Output& x, bool centred) {
  const auto mean = [](const Output& y) { return Mean(y, -1, {.keep_dims = true}); };
  const Output deviations = centred ? x - mean(x) : x;
  const Output unit = deviations / Sqrt(mean(Square(deviations)) + 1e-5);
  const Output scaled = unit * Const(graph, Random({kWidth}, 0.5, 1.5));
  return centred ? scaled + Weights({kWidth}) : scaled;
}

Output SmallModels::Attend(const Output& q, const Output& k, const Output& v, const Output& mask) {
  const Output scores = BatchMatMul(q, Transpose(k, {0, 1, 3, 2})) * (1 / std::sqrt(kHeadSize));
  const Output logits = mask.ok() ? scores + mask : scores;
  const Output weights =
      dtype_ == kFloat32 ? Softmax(logits) : Cast(Softmax(Cast(logits, kFloat32)), dtype_);
  const Output heads = BatchMatMul(weights, v);
  return Dense(Reshape(Transpose(heads, {0, 2, 1, 3}), {q.shape()[0], q.shape()[2], kWidth}),
               kWidth);
}

Output SmallModels::SelfAttention(const Output& x, const Output& mask) {
  const std::vector<Output> heads = {Heads(Dense(x, kWidth)), Heads(Dense(x, kWidth)),
                                     Heads(Dense(x, kWidth))};
  return Attend(heads[0], heads[1], heads[2], mask);
}

Output SmallModels::FeedForward(const Output& x) { return Dense(Gelu(Dense(x, kWidth)), kWidth); }

std::vector<Output> SmallModels::ResNet() {
  const Output image = Transpose(Fed(Random({1, 3, 20, 20}, -1, 1)), {0, 2, 3, 1});
  Output x = MaxPool(Relu(ConvNorm(image, 16, 5, 2)), {{3, 3}, Extent2{2, 2}, kSame});
  for (const int64_t stride : {1, 2}) {
    const Output shortcut = ConvNorm(x, 32, 1, stride);
    x = Relu(ConvNorm(Relu(ConvNorm(Relu(ConvNorm(x, 16, 1)), 16, 3, stride)), 32, 1) + shortcut);
  }
  const Output logits = Dense(Mean(x, {1, 2}), 10);
  return {logits, Softmax(logits)};
}

std::vector<Output> SmallModels::MobileNet() {
  Output x = Relu6(ConvNorm(Fed(Random({1, 22, 22, 3}, -1, 1)), 16, 3, 2));
  for (const int64_t stride : {1, 2}) {
    const Output wide = Relu6(ConvNorm(x, 48, 1));
    const Output filter = Const(graph, Random({3, 3, 48, 1}, -0.5, 0.5));
    const Output each =
        DepthwiseConv2D(wide, filter, {.strides = {stride, stride}, .padding = kSame});
    const Output narrow = ConvNorm(Relu6(Normalised(each)), 16, 1);
    x = stride == 1 ? narrow + x : narrow;
  }
  return {Dense(Mean(x, {1, 2}), 10)};
}

std::vector<Output> SmallModels::VisionTransformer() {
  const Output image = Fed(Random({1, 20, 24, 3}, -1, 1));
  const Output patches =
      Reshape(Conv2D(image, Weights({4, 4, 3, kWidth}), {.strides = {4, 4}}), {1, -1, kWidth});
  Output x = Concat({Const(graph, Random({1, 1, kWidth}, -1, 1)), patches}, 1);
  x = x + Const(graph, Random(x.shape(), -1, 1));
  x = x + SelfAttention(Norm(x), Output());
  x = x + FeedForward(Norm(x));
  return {Dense(Gather(Norm(x), 0, {.axis = 1}), 10)};
}

std::vector<Output> SmallModels::Bert() {
  const Shape tokens = {2, 16};
  const Output words =
      Gather(Const(graph, Random({2 * kKnownWords, kWidth}, -1, 1)), Tokens(tokens, kKnownWords));
  const Output seen = Cast(Minimum(Tokens({2, 1, 1, 16}, 4), 1), dtype_);
  const Output mask = (1 - seen) * (dtype_ == kFloat16 ? -65504 : -3e38);
  Output x = Norm(words + Const(graph, Random({16, kWidth}, -1, 1)));
  x = Norm(x + SelfAttention(x, mask));
  x = Norm(x + FeedForward(x));
  return {x, Tanh(Dense(Gather(x, 0, {.axis = 1}), kWidth))};
}

// With RMS norm, rotary positions, heads that share keys, a cache and a gated layer.
std::vector<Output> SmallModels::Decoder() {
  constexpr int64_t kPast = 8, kNew = 24;
  const Output table = Const(graph, Random({2 * kKnownWords, kWidth}, -0.2, 0.2));
  Output x = Gather(table, Tokens({1, kNew}, kKnownWords));
  const Output positions =
      Fed(Tensor::Scalar<int32_t>(kPast)) + Range(Const(graph, Tensor::Scalar<int32_t>(0)), kNew);
  const Output rates = Cast(Const(graph, Random({kHeadSize / 2}, 0, 1)), kFloat32);
  const Output turns = ExpandDims(Cast(positions, kFloat32), 1) * rates,
               angles = Concat({turns, turns}, 1);
  const auto rotated = [&](const Output& heads) {
    const std::vector<Output> halves = Split(heads, 2, 3);
    return heads * Cast(Cos(angles), dtype_) +
           Concat({-halves[1], halves[0]}, 3) * Cast(Sin(angles), dtype_);
  };
  const Output normed = Norm(x, /*centred=*/false);
  const auto cached = [&](const Output& fresh) {
    return Concat({Fed(Random({1, 1, kPast, kHeadSize}, -1, 1)), fresh}, 2);
  };
  const Output keys = cached(rotated(Heads(Dense(normed, kHeadSize))));
  const Output values = cached(Heads(Dense(normed, kHeadSize)));
  const Output later =
      Less(ExpandDims(positions, 1), Range(Const(graph, Tensor::Scalar<int32_t>(0)), kPast + kNew));
  const auto shared = [](const Output& y) { return Tile(y, {1, kHeads, 1, 1}); };
  x = x + Attend(rotated(Heads(Dense(normed, kWidth))), shared(keys), shared(values),
                 Cast(later, dtype_) * -3e4);
  const Output inner = Norm(x, /*centred=*/false), gate = Dense(inner, kWidth);
  x = x + Dense(gate * Sigmoid(gate) * Dense(inner, kWidth), kWidth);
  return {BatchMatMul(Norm(x, /*centred=*/false), table, {.transpose_b = true}), keys, values};
}

}  // namespace weir
