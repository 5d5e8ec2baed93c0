// Networks of each kind that has a fused or blocked kernel, on any number of threads. Float64 takes
// none of those kernels, so it gives an independent answer. The sizes are odd, and large enough to
// be split.

#include "weir/tests/layers.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

Output Swish(const Output& x) { return x * Sigmoid(x); }

Output FirstLayerWithPooling(Layers& make, const Output& x) {
  return MaxPool(Relu(make.Conv(x, {7, 7}, 32, 2)),
                 {.window = {3, 3}, .strides = Extent2{2, 2}, .padding = kSame});
}

Output ResidualBlock(Layers& make, const Output& x) {
  return Relu(make.Conv(Relu(make.Conv(x, {3, 3}, 48)), {3, 3}, x.shape()[3]) + x);
}

Output Strided(Layers& make, const Output& x) {
  const Output shortcut = make.Conv(x, {1, 1}, 72, 2);
  return Relu(make.Conv(x, {3, 3}, 72, 2) + shortcut);
}

Output Grouped(Layers& make, const Output& x) {
  return make.Conv(Relu(make.Conv(x, {3, 3}, 64, 1, 8)), {3, 3}, 96, 2, 4);
}

Output Factorised(Layers& make, const Output& x) {
  return Relu(make.Conv(Relu(make.Conv(x, {1, 7}, 48)), {7, 1}, 40));
}

Output InvertedBottlenecks(Layers& make, const Output& x) {
  const auto block = [&](const Output& y, int64_t stride) {
    const Output wide = Relu6(make.Conv(y, {1, 1}, 144));
    return make.Conv(Relu6(make.Depthwise(wide, 3, stride)), {1, 1}, 24);
  };
  return block(block(x, 1) + x, 2);
}

Output SqueezeAndExcite(Layers& make, const Output& x) {
  const Output wide = Swish(make.Depthwise(Swish(make.Conv(x, {1, 1}, 144)), 5, 1));
  const Output squeezed = Swish(make.Conv(Mean(wide, {1, 2}, {.keep_dims = true}), {1, 1}, 6));
  return make.Conv(wide * Sigmoid(make.Conv(squeezed, {1, 1}, 144)), {1, 1}, 24) + x;
}

Output ConcatenatedBranches(Layers& make, const Output& x) {
  const Output pooled = AvgPool(x, {.window = {3, 3}, .strides = Extent2{1, 1}, .padding = kSame});
  const Output joined = Concat(
      {Relu(make.Conv(x, {1, 1}, 40)), Relu(make.Conv(Relu(make.Conv(x, {1, 1}, 32)), {3, 3}, 48)),
       Relu(make.Conv(Relu(make.Conv(x, {1, 1}, 8)), {5, 5}, 19)),
       Relu(make.Conv(pooled, {1, 1}, 16))},
      3);
  return make.Conv(joined, {1, 1}, 33);
}

Output Perceptron(Layers& make, const Output& x) {
  return make.Dense(Relu(make.Dense(x, 613)), 211);
}

Output Attention(Layers& make, const Output& x) {
  constexpr int64_t kHeads = 5, kDepth = 16;
  const int64_t tokens = x.shape()[1];
  const auto heads = [&] {
    const Output projected = make.Dense(x, kHeads * kDepth);
    return Transpose(Reshape(projected, {-1, tokens, kHeads, kDepth}), {0, 2, 1, 3});
  };
  const Output queries = heads(), keys = heads(), values = heads();
  const Output shares = Softmax(BatchMatMul(queries, keys, {.transpose_b = true}) * 0.25);
  const Output mixed = Transpose(BatchMatMul(shares, values), {0, 2, 1, 3});
  const Output y = make.Dense(Reshape(mixed, {-1, tokens, kHeads * kDepth}), x.shape()[2]) + x;
  const Output centred = y - Mean(y, {2}, {.keep_dims = true});
  return centred * Rsqrt(Mean(centred * centred, {2}, {.keep_dims = true}) + 1e-5);
}

struct Network {
  const char* name;
  Output (*build)(Layers& make, const Output& x);
  Shape input;  // Its first size is replaced by the batch.
};

class OnAnyThreads : public testing::TestWithParam<Network> {};

TEST_P(OnAnyThreads, ANetworkAgreesWithFloat64) {
  for (const int64_t batch : {1, 3}) {
    Shape shape = GetParam().input;
    shape.set(0, batch);
    const Graph graph;
    const Output x = Placeholder(graph, "x", kFloat32, shape);
    Layers single(graph, kFloat32), twice(graph, kFloat64);
    const Output y = GetParam().build(single, x);
    const Output exact = Cast(GetParam().build(twice, Cast(x, kFloat64)), kFloat32);
    const Tensor input = RandomFloats(shape);
    const Tensor expected = Must(ReferenceSession(graph).Run({{x, input}}, {exact}))[0];

    for (const int threads : {1, 3, 16, 64}) {
      const Plan plan = Must(Session(graph, {.threads = threads}).Compile({{x}, {y}}));
      SCOPED_TRACE(testing::Message() << threads << " threads\n" << Must(plan.Describe({shape})));
      // This fills the arena and the outputs with other values than the right ones.
      ASSERT_THAT(plan.Run({Tensor::Zeros(kFloat32, shape)}), IsOk());
      const Tensor result = Must(plan.Run({input}))[0];
      EXPECT_TRUE(Close(result, expected));
      EXPECT_TRUE(Elements(Must(plan.Run({input}))[0]) == Elements(result)) << "the bits changed";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    , OnAnyThreads,
    testing::Values(Network{"FirstLayerWithPooling", FirstLayerWithPooling, {1, 83, 77, 3}},
                    Network{"ResidualBlock", ResidualBlock, {1, 27, 23, 32}},
                    Network{"ResidualBlockOnFewPixels", ResidualBlock, {1, 7, 5, 256}},
                    Network{"Strided", Strided, {1, 37, 31, 40}},
                    Network{"Grouped", Grouped, {1, 37, 35, 64}},
                    Network{"Factorised", Factorised, {1, 23, 19, 48}},
                    Network{"InvertedBottlenecks", InvertedBottlenecks, {1, 45, 39, 24}},
                    Network{"InvertedBottlenecksOnFewRows", InvertedBottlenecks, {1, 5, 67, 24}},
                    Network{"SqueezeAndExcite", SqueezeAndExcite, {1, 41, 37, 24}},
                    Network{"ConcatenatedBranches", ConcatenatedBranches, {1, 25, 21, 64}},
                    Network{"PerceptronOnOneRow", Perceptron, {1, 797}},
                    Network{"PerceptronOnManyRows", Perceptron, {1, 53, 131}},
                    Network{"Attention", Attention, {1, 131, 80}}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace weir
