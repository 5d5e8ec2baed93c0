// Depthwise convolutions that run as one step with the 1x1 convolutions around them.

#include <random>

#include "hwy/targets.h"
#include "weir/ops/gradient_rules.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Block {
  Shape image;
  int64_t wide;     // The channels after expansion, or 0 for none.
  int64_t outputs;  // Those after projection, or 0 for none.
  Extent2 filter = {3, 3};
  Extent2 strides = {1, 1};
  Padding padding = kSame;
  Output (*activate)(const Input&) = Relu6;
};

// With the same weights in any dtype. In float64 it runs on plain loops.
Output Build(const Block& block, const Output& input, const std::vector<Tensor>& weights) {
  auto next = weights.begin();
  const auto weight = [&] { return Cast(Const(GraphOf(input), *next++), input.dtype()); };
  const auto biased = [&](const Output& x) { return x + weight(); };
  Output x = input;
  if (block.wide != 0) x = block.activate(biased(Conv2D(x, weight())));
  x = block.activate(
      biased(DepthwiseConv2D(x, weight(), {.strides = block.strides, .padding = block.padding})));
  if (block.outputs != 0) x = biased(Conv2D(x, weight()));
  return block.outputs != 0 && x.shape() == input.shape() ? x + input : x;
}

// The plan on the best instruction set, once the result is right on each.
std::string Check(const Block& block, int threads, float first_element = 1) {
  const int64_t inputs = block.image[3], wide = block.wide != 0 ? block.wide : inputs;
  std::vector<Tensor> weights;
  const auto add = [&](const Shape& filter, int64_t channels) {
    weights.insert(weights.end(), {RandomFloats(filter), RandomFloats({channels})});
  };
  if (block.wide != 0) add({1, 1, inputs, wide}, wide);
  add({block.filter.height, block.filter.width, wide, 1}, wide);
  if (block.outputs != 0) add({1, 1, wide, block.outputs}, block.outputs);
  Tensor image = RandomFloats(block.image);
  Must(image.mutable_view<float>())[0] = first_element;

  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, block.image);
  const Output y = Build(block, x, weights);
  const Output exact = Cast(Build(block, Cast(x, kFloat64), weights), kFloat32);
  const Tensor expected = Must(Session(graph).Run({{x, image}}, {exact}))[0];
  std::string steps;
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t target : {HWY_SSE2, HWY_AVX2, HWY_AVX3}) {
    if ((supported & target) == 0) continue;
    hwy::SetSupportedTargetsForTest(target);
    const Plan plan = Must(Session(graph, {.threads = threads}).Compile({{x}, {y}}));
    steps = Must(plan.Describe({block.image}));
    EXPECT_TRUE(Close(Must(plan.Run({image}))[0], expected)) << hwy::TargetName(target) << "\n"
                                                             << steps;
  }
  hwy::SetSupportedTargetsForTest(0);
  return steps;
}

Output Swish(const Input& x) { return Mul(x, Sigmoid(x)); }

TEST(BottleneckTest, AllThreeAreOneStepWithTheResidual) {
  EXPECT_THAT(Check({{1, 30, 17, 6}, 48, 6}, 2),
              testing::AllOf(HasSubstr("1 step"), HasSubstr("weir:bottleneck")));
}

TEST(BottleneckTest, AnImageWithTooFewRowsForItsThreadsIsProjectedApart) {
  EXPECT_THAT(Check({{1, 7, 7, 8}, 160, 8}, 3),
              testing::AllOf(HasSubstr("2 steps"), HasSubstr("weir:gemm")));
}

TEST(BottleneckTest, NanAndInfinityReachWhatTheyWould) {
  for (const float odd : {NAN, INFINITY}) {
    EXPECT_THAT(Check({{1, 9, 9, 4}, 16, 5}, 1, odd), HasSubstr("weir:bottleneck"));
  }
}

TEST(BottleneckTest, OtherFiltersRunOneByOne) {
  EXPECT_THAT(Check({{1, 9, 9, 4}, 16, 5, {2, 2}}, 1), Not(HasSubstr("weir:bottleneck")));
}

TEST(BottleneckTest, AnySizesAndThreads) {
  std::mt19937 random(1);
  const auto pick = [&]<typename T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  for (int i = 0; i < 60; ++i) {
    const int64_t wide = pick({0, 16, 48, 80}), stride = pick({1, 2});
    const Block block{
        {pick({1, 3}), pick({5, 8, 31}), pick({5, 7, 16, 70}), wide == 0 ? 32 : pick({1, 5})},
        wide,
        pick({0, 3, 32}),
        {pick({3, 5}), pick({3, 5})},
        {stride, stride},
        pick({Padding(kSame), Padding(kValid), Padding(ExplicitPadding{6, 1, 0, 6})}),
        pick({Relu6, Relu, Swish})};
    EXPECT_THAT(Check(block, pick({1, 3, 16, 64})), HasSubstr("weir:bottleneck")) << i;
  }
}

}  // namespace
}  // namespace weir
