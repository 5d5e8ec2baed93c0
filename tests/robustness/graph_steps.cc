#include "weir/tests/robustness/graph_steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weir {
namespace {

using Extents = std::vector<int64_t>;

Extents SizesOf(const Output& x) {
  const Shape shape = x.shape();
  return {shape.begin(), shape.end()};
}

int64_t Last(const Output& x) { return SizesOf(x).back(); }
int AnyAxis(const Workshop& shop, const Output& x) { return shop.draw(x.shape().rank()); }

Output Activation(Workshop& shop, const Output& x) {
  switch (shop.draw(shop.smooth ? 6 : 12)) {
      // clang-format off
    case 0:  return x;
    case 1:  return Tanh(x);
    case 2:  return Sigmoid(x);
    case 3:  return x * Sigmoid(x);
    case 4:  return 0.5 * x * (1 + Erf(x / std::sqrt(2.0)));
    case 5:  return 0.5 * x * (1 + Tanh(0.7978845608 * (x + 0.044715 * Pow(x, 3))));
    case 6:  return Relu6(x * 4);
    case 7:  return LeakyRelu(x);
    case 8:  return Elu(x);
    case 9:  return x * Relu6(x + 3) / 6;
    default: return Relu(x);
      // clang-format on
  }
}

// What follows a layer, and may join it.
Output Epilogue(Workshop& shop, Output y) {
  if (!y.ok()) return y;
  if (shop.draw(4) == 3) y = y * shop.Weights({Last(y)});
  if (shop.Maybe()) y = y + shop.Weights({Last(y)});
  if (shop.draw(3) == 2) y = shop.Like(y.shape()) + y;
  return Activation(shop, y);
}

Output Filter(Workshop& shop, const Shape& shape, int64_t terms) {
  if (shop.draw(6) != 5) return shop.Weights(shape, terms);
  return shop.NewFeed(shape) / std::sqrt(static_cast<double>(std::max<int64_t>(terms, 1)));
}

Padding AnyPadding(const Workshop& shop) {
  if (shop.draw(5) != 4) return shop.OneOf({kSame, kSame, kValid});
  return ExplicitPadding{shop.draw(3), shop.draw(2), shop.draw(3), shop.draw(2)};
}

ConvOptions AnyConvOptions(const Workshop& shop) {
  const int64_t stride = shop.OneOf({1, 1, 1, 2, 2, 3});
  const int64_t dilation = stride == 1 && shop.draw(6) == 5 ? 2 : 1;
  return {{stride, stride}, AnyPadding(shop), {dilation, dilation}};
}

Output Convolve(Workshop& shop, const Output& x, Extent2 window, int64_t channels,
                const ConvOptions& options = {.padding = kSame}, int64_t groups = 1) {
  if (!x.ok()) return x;
  const int64_t depth = Last(x) / groups;
  const Output filter = Filter(shop, {window.height, window.width, depth, channels},
                               window.height * window.width * depth);
  return Epilogue(shop, Conv2D(x, filter, options));
}

Output AnyConvolution(Workshop& shop, const Output& x) {
  const auto window = shop.OneOf<Extent2>({{1, 1}, {3, 3}, {3, 3}, {2, 2}, {1, 7}, {5, 3}});
  const int64_t groups = shop.draw(5) == 4 ? std::gcd(Last(x), shop.OneOf({2, 4, 3})) : 1;
  const int64_t channels = (shop.Channels() + groups - 1) / groups * groups;
  return Convolve(shop, x, window, channels, AnyConvOptions(shop), groups);
}

Output Depthwise(Workshop& shop, const Output& x) {
  if (!x.ok()) return x;
  const int64_t size = shop.OneOf({3, 3, 5, 2}), multiplier = shop.OneOf({1, 1, 1, 2});
  const Output filter = Filter(shop, {size, size, Last(x), multiplier}, size * size);
  return Epilogue(shop, DepthwiseConv2D(x, filter, AnyConvOptions(shop)));
}

Output SqueezeAndExcite(Workshop& shop, const Output& x) {
  if (!x.ok()) return x;
  const Output squeezed = Convolve(shop, Mean(x, {1, 2}, {.keep_dims = true}), {1, 1}, 4);
  return x * Sigmoid(Convolve(shop, squeezed, {1, 1}, Last(x)));
}

Output Bottleneck(Workshop& shop, const Output& x) {
  Output y = Depthwise(shop, Convolve(shop, x, {1, 1}, shop.Channels()));
  if (shop.Maybe()) y = SqueezeAndExcite(shop, y);
  return Convolve(shop, y, {1, 1}, shop.Maybe() ? Last(x) : shop.Channels());
}

Output Towers(Workshop& shop, const Output& x) {
  std::vector<Output> towers;
  for (int count = 2 + shop.draw(2); count > 0; --count) {
    const int64_t size = shop.OneOf({1, 3, 0});
    towers.push_back(size == 0 ? x : Convolve(shop, x, {size, size}, shop.Channels()));
  }
  const Output joined = Concat(towers, 3);
  return shop.Maybe() ? Convolve(shop, Epilogue(shop, joined), {1, 1}, shop.Channels()) : joined;
}

Output ChannelsFirstLayer(Workshop& shop, const Output& x) {
  const int64_t channels = shop.Channels();
  Output y =
      Conv2D(Transpose(x, {0, 3, 1, 2}), shop.Weights({3, 3, Last(x), channels}, 9 * Last(x)),
             {.padding = kSame, .format = kNCHW});
  y = Activation(shop, y + shop.Weights({channels, 1, 1}));
  return shop.Maybe() ? Transpose(y, {0, 2, 3, 1}) : y;
}

PoolOptions AnyPoolOptions(const Workshop& shop) {
  const int64_t stride = 1 + shop.draw(2);
  return {
      {1 + shop.draw(3), 1 + shop.draw(3)}, Extent2{stride, stride}, shop.OneOf({kSame, kValid})};
}

Output Normalised(Workshop& shop, const Output& x) {
  const Shape shape = {Last(x)};
  const Output scale = shop.Weights(shape), offset = shop.Weights(shape);
  if (shop.draw(3) == 2) return BatchNormTraining(x, scale, offset, {.epsilon = 0.1F}).normalized;
  return BatchNorm(x, scale, offset, shop.Weights(shape), shop.Weights(shape) + 2);
}

Output Dense(Workshop& shop, const Output& x) {
  const bool transposed = shop.Maybe();
  const int64_t depth = Last(x), units = shop.Channels();
  const Output weights =
      Filter(shop, transposed ? Shape{units, depth} : Shape{depth, units}, depth);
  const auto multiply = x.shape().rank() == 2 && shop.Maybe() ? MatMul : BatchMatMul;
  return Epilogue(shop, multiply(x, weights, {.transpose_b = transposed}));
}

// As Keras writes a dense layer over more than two axes.
Output Tensordot(Workshop& shop, const Output& x) {
  Extents sizes = SizesOf(x);
  const int64_t depth = std::exchange(sizes.back(), shop.Channels());
  const Output product =
      MatMul(Reshape(x, {-1, depth}), shop.Weights({depth, sizes.back()}, depth));
  return Epilogue(shop, Reshape(product, sizes));
}

Output LayerNorm(Workshop& shop, const Output& x) {
  const auto mean = [](const Output& of) { return Mean(of, -1, {.keep_dims = true}); };
  const Output centred = shop.Maybe() ? x - mean(x) : x;
  const Output variance = mean(Square(centred)) + 0.05;
  return Epilogue(shop, shop.Maybe() ? centred * Rsqrt(variance) : centred / Sqrt(variance));
}

Output Attention(Workshop& shop, const Output& x) {
  const Output keys = Tanh(shop.Like(x.shape()));
  Output scores = BatchMatMul(x, keys, {.transpose_b = true}) / std::sqrt(Last(x) + 1.0);
  if (shop.Maybe()) scores = scores + shop.Like({Last(scores), Last(scores)});
  return BatchMatMul(Softmax(scores), shop.Like(x.shape()));
}

// Either side may be the one that is broadcast.
Output Arithmetic(Workshop& shop, const Output& x) {
  Shape shape;
  const int skipped = shop.Maybe() ? 0 : shop.draw(x.shape().rank() + 1);
  for (int axis = skipped; axis < x.shape().rank(); ++axis) {
    const int64_t size = x.shape()[axis];
    shape.push_back(shop.draw(4) != 3 ? size : size == 1 ? 3 : 1);
  }
  Output a = x, b = shop.Like(shape);
  if (shop.Maybe()) std::swap(a, b);
  switch (shop.draw(shop.smooth ? 4 : 6)) {
      // clang-format off
    case 0:  return a + b;
    case 1:  return a - b;
    case 2:  return a * Tanh(b);
    case 3:  return a / (Square(b) + 1);
    case 4:  return Maximum(a, b);
    default: return Minimum(a, b);
      // clang-format on
  }
}

Output Reduced(Workshop& shop, const Output& x) {
  Extents axes;
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    if (shop.Maybe()) axes.push_back(axis);
  }
  const ReduceOptions options{.keep_dims = shop.Maybe()};
  // Only the sum of nothing is finite.
  if (x.shape().num_elements() == 0) return Sum(x, axes, options);
  return (!shop.smooth && shop.Maybe() ? Max : Mean)(x, axes, options);
}

Output Transposed(Workshop& shop, const Output& x) {
  Extents order(x.shape().rank());
  std::iota(order.begin(), order.end(), 0);
  for (int i = 1; i < std::ssize(order); ++i) std::swap(order[i], order[i - shop.draw(i + 1)]);
  return Transpose(x, order);
}

Output Reshaped(Workshop& shop, const Output& x) {
  Extents sizes = SizesOf(x);
  const auto at = sizes.begin() + AnyAxis(shop, x);
  if (at + 1 != sizes.end() && shop.Maybe()) {
    at[1] *= at[0];
    sizes.erase(at);
  } else {
    const int64_t factor = *at == 0 ? 1 : std::gcd(*at, shop.OneOf({2, 3, 4}));
    *at /= factor;
    sizes.insert(at, factor);
  }
  return Reshape(x, sizes);
}

Output Sliced(Workshop& shop, const Output& x) {
  Extents begin, end, strides;
  for (const int64_t size : SizesOf(x)) {
    const bool whole = shop.draw(3) != 2;
    begin.push_back(whole ? 0 : shop.draw(2));
    end.push_back(whole ? size : size - shop.draw(2));
    strides.push_back(whole ? 1 : shop.OneOf({1, 2, -1}));
    if (strides.back() < 0) std::swap(begin.back(), end.back());
  }
  return StridedSlice(x, begin, end, strides);
}

Output Padded(Workshop& shop, const Output& x) {
  Extents amounts(2 * static_cast<size_t>(x.shape().rank()));
  for (int64_t& amount : amounts) amount = shop.OneOf({0, 0, 1, 2});
  return Pad(x, Tensor::Of(amounts, {x.shape().rank(), 2}));
}

Output Gathered(Workshop& shop, const Output& x) {
  const int axis = AnyAxis(shop, x);
  const int size = static_cast<int>(x.shape()[axis]);
  Extents indices(size == 0 ? 0 : shop.draw(6));
  for (int64_t& index : indices) index = shop.draw(size);
  return Gather(x, indices, {.axis = axis});
}

// The rows go down two paths, which ends a segment.
Output Routed(Workshop& shop, const Output& x) {
  const int64_t rows = x.shape()[0];
  std::vector<int32_t> places(rows);
  std::iota(places.begin(), places.end(), 0);
  const Output paths = Cast(Greater(shop.NewFeed({rows}), 0), kInt32);
  const std::vector<Output> parts = DynamicPartition(x, paths, 2);
  const Output joined = DynamicStitch(DynamicPartition(Tensor::Of(places, {rows}), paths, 2),
                                      {Tanh(parts[0]), parts[1] * 0.5});
  return Reshape(joined, SizesOf(x));
}

Output Branched(Workshop& shop, const Output& x) {
  const Output other = shop.Like(x.shape());
  return If(
      Greater(shop.NewFeed({}), 0), [&] { return std::vector{Activation(shop, x + other)}; },
      [&] { return std::vector{x}; })[0];
}

Output Looped(Workshop& shop, const Output& x) {
  const Output other = shop.Like(x.shape());
  const int trips = shop.draw(4);
  return While(
      {Const(shop.made.graph, 0), x, other},
      [&](const auto& state) { return Less(state[0], trips); },
      [&](const auto& state) {
        return std::vector{state[0] + 1, Tanh(state[2] + other), state[1]};
      })[1];
}

#define WEIR_STEP(...) \
  []([[maybe_unused]] Workshop& shop, const Output& x) -> Output { return __VA_ARGS__; }

constexpr int kAnyRank = 6;

constexpr GraphStep kSteps[] = {
    {"activation", 0, kAnyRank, true, Activation},
    {"arithmetic", 0, kAnyRank, true, Arithmetic},
    {"convolution", 4, 4, true, AnyConvolution},
    {"padded convolution", 4, 4, true,
     WEIR_STEP(AnyConvolution(shop, Pad(x, {{0, 0}, {1, 1}, {shop.draw(2), 1}, {0, 0}})))},
    {"depthwise", 4, 4, true, Depthwise},
    {"bottleneck", 4, 4, true, Bottleneck},
    {"towers", 4, 4, true, Towers},
    {"channels first", 4, 4, true, ChannelsFirstLayer},
    {"max pool", 4, 4, false, WEIR_STEP(MaxPool(x, AnyPoolOptions(shop)))},
    {"average pool", 4, 4, true, WEIR_STEP(AvgPool(x, AnyPoolOptions(shop)))},
    {"batch norm", 4, 4, true, Normalised},
    {"resize", 4, 4, true, WEIR_STEP(ResizeBilinear(x, {shop.Size(), shop.Size()}))},
    {"dense", 2, kAnyRank, true, Dense},
    {"tensordot", 3, kAnyRank, true, Tensordot},
    {"layer norm", 1, kAnyRank, true, LayerNorm},
    {"attention", 2, kAnyRank, true, Attention},
    {"softmax", 1, kAnyRank, true, WEIR_STEP(Softmax(x))},
    {"reduction", 1, kAnyRank, true, Reduced},
    {"scan", 1, kAnyRank, true,
     WEIR_STEP(Cumsum(x, AnyAxis(shop, x), {shop.Maybe(), shop.Maybe()}) / 4)},
    {"transpose", 2, kAnyRank, true, Transposed},
    {"reshape", 1, kAnyRank - 1, true, Reshaped},
    {"reshape by shape", 1, kAnyRank, true,
     WEIR_STEP(Reshape(Reshape(Tanh(Reshape(x, {-1})), ShapeOf(x)), SizesOf(x)))},
    {"slice", 1, kAnyRank, true, Sliced},
    {"pad", 1, kAnyRank, true, Padded},
    {"concatenation", 1, kAnyRank, true,
     WEIR_STEP(Concat({x, shop.Like(x.shape()), x}, AnyAxis(shop, x)))},
    {"stack", 0, 3, true,
     WEIR_STEP(Stack({shop.Like(x.shape()), x}, shop.draw(x.shape().rank() + 1)))},
    {"split", 1, kAnyRank, true, WEIR_STEP(Split(x, 2, AnyAxis(shop, x))[shop.draw(2)])},
    {"roll", 1, kAnyRank, true, WEIR_STEP(Roll(x, shop.draw(5) - 2, AnyAxis(shop, x)))},
    {"gather", 1, kAnyRank, true, Gathered},
    {"select", 0, kAnyRank, true,
     WEIR_STEP(Select(Less(shop.NewFeed(x.shape()), 0), x, shop.Like(x.shape())))},
    {"through float64", 0, kAnyRank, true, WEIR_STEP(Cast(Sin(Cast(x, kFloat64)), kFloat32))},
    {"routing", 1, kAnyRank, true, Routed},
    {"branch", 0, kAnyRank, true, Branched},
    {"loop", 0, kAnyRank, true, Looped},
};

#undef WEIR_STEP

}  // namespace

std::span<const GraphStep> GraphSteps() { return kSteps; }

}  // namespace weir
