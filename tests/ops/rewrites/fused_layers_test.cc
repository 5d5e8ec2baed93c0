// Convolutions that run as one step with the ops around them.

#include <functional>
#include <random>

#include "weir/tests/layers.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::AllOf;

using Network = std::function<Output(Layers& make, const Output& x)>;

// The cost rule's plan on the best instruction set, once the result on each, and the tuner's, is
// that of float64, which runs on plain loops with no rules.
PlanView Check(const Network& network, const Shape& shape, int threads, float first_element = 1) {
  Tensor image = RandomFloats(shape);
  Must(image.mutable_view<float>())[0] = first_element;
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, shape);
  Layers single(graph, kFloat32), twice(graph, kFloat64);
  const Output y = network(single, x);
  const Output exact = Cast(network(twice, Cast(x, kFloat64)), kFloat32);
  const Tensor expected = Must(ReferenceSession(graph).Run({{x, image}}, {exact}))[0];
  PlanView steps;
  ForEachInstructionSet([&](const std::string& instructions) {
    const Plan plan =
        Must(Session(graph, {.threads = threads, .tuning = Tuning::kOff}).Compile({{x}, {y}}));
    steps = ViewOf(plan, {shape});
    Must(plan.Run({RandomFloats(shape)}));  // It leaves wrong values in the arena.
    EXPECT_TRUE(Close(Must(plan.Run({image}))[0], expected))
        << instructions << ", " << threads << " threads, " << shape << "\n"
        << Describe(steps);
  });
  EXPECT_TRUE(Close(Must(Session(graph, {.threads = threads}).Run({{x, image}}, {y}))[0], expected))
      << Describe(steps);
  return steps;
}

class FusedLayers : public testing::Test {
 protected:
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  int AnyThreads() { return Pick({1, 3, 16, 64}); }
  Padding AnyPadding() {
    return Pick({Padding(kSame), Padding(kValid), Padding(ExplicitPadding{6, 1, 0, 6})});
  }

 private:
  std::mt19937 random_{1};
};

Output Swish(const Input& x) { return Mul(x, Sigmoid(x)); }

struct Bottleneck {
  Output operator()(Layers& make, const Output& input) const {
    Output x = wide == 0 ? input : activate(make.Conv(input, {1, 1}, wide));
    const Output taps = make.Weights({filter.height, filter.width, x.shape()[3], 1});
    x = activate(make.Biased(DepthwiseConv2D(x, taps, {.strides = strides, .padding = padding})));
    if (outputs != 0) x = make.Conv(x, {1, 1}, outputs);
    return outputs != 0 && x.shape() == input.shape() ? x + input : x;
  }

  int64_t wide;     // The channels after expansion, or 0 for none.
  int64_t outputs;  // Those after projection, or 0 for none.
  Extent2 filter = {3, 3};
  Extent2 strides = {1, 1};
  Padding padding = kSame;
  Output (*activate)(const Input&) = Relu6;
};

TEST_F(FusedLayers, ABottleneckIsOneStepWithItsResidual) {
  EXPECT_THAT(Check(Bottleneck{48, 6}, {1, 30, 17, 6}, 2),
              AllOf(HasSteps(1), HasStep({.kernel = "weir:bottleneck"})));
}

TEST_F(FusedLayers, AnImageWithTooFewRowsForItsThreadsIsProjectedApart) {
  EXPECT_THAT(Check(Bottleneck{160, 8}, {1, 7, 7, 8}, 3),
              AllOf(HasSteps(2), HasStep({.kernel = "weir:gemm"})));
}

TEST_F(FusedLayers, NanAndInfinityReachWhatTheyWouldInABottleneck) {
  for (const float odd : {NAN, INFINITY}) {
    EXPECT_THAT(Check(Bottleneck{16, 5}, {1, 9, 9, 4}, 1, odd),
                HasStep({.kernel = "weir:bottleneck"}));
  }
}

TEST_F(FusedLayers, OtherDepthwiseFiltersRunOneByOne) {
  EXPECT_THAT(Check(Bottleneck{16, 5, {2, 2}}, {1, 9, 9, 4}, 1),
              HasNoStep({.kernel = "weir:bottleneck"}));
}

TEST_F(FusedLayers, ABottleneckTakesAnySizesAndThreads) {
  for (int i = 0; i < 60; ++i) {
    const int64_t wide = Pick({0, 16, 19, 48, 67, 80}), stride = Pick({1, 2});
    const Shape shape{Pick({1, 3}), Pick({7, 8, 31}), Pick({7, 9, 16, 70}),
                      wide == 0 ? Pick({32, 66}) : Pick({1, 5})};
    const Bottleneck block{wide,
                           Pick({0, 3, 32}),
                           {Pick({3, 5, 7}), Pick({3, 5, 7})},
                           {stride, stride},
                           AnyPadding(),
                           Pick({Relu6, Relu, Swish})};
    EXPECT_THAT(Check(block, shape, AnyThreads()), HasStep({.kernel = "weir:bottleneck"})) << i;
  }
}

TEST_F(FusedLayers, SmallGroupsKeepToThemselves) {
  for (const int64_t group : {1, 2, 4, 8, 16}) {
    for (const int64_t stride : {1, 2}) {
      const int64_t channels = group * Pick({17, 21});
      const Network grouped = [&](Layers& make, const Output& x) {
        return Relu(make.Conv(x, {3, 3}, channels, stride, channels / group));
      };
      EXPECT_THAT(Check(grouped, {2, 5, Pick({5, 17}), channels}, AnyThreads(), NAN),
                  HasStep({.kernel = group < 16 ? "weir:bottleneck" : "weir:direct"}));
    }
  }
}

TEST_F(FusedLayers, GroupsGoInPairsOfRowsWithAnyEnding) {
  for (const float first : {1.0F, NAN, INFINITY}) {
    for (const int64_t group : {16, 24, 48}) {
      const Network block = [&, activate = Pick({Relu, Swish})](Layers& make, const Output& x) {
        return activate(make.Conv(x, {3, 3}, 3 * group, 1, 3) + x);
      };
      EXPECT_THAT(Check(block, {Pick({1, 2}), Pick({9, 30}), Pick({13, 16}), 3 * group},
                        AnyThreads(), first),
                  HasStep({.op = "AddV2", .kernel = "weir:winograd_groups"}));
    }
  }
}

TEST_F(FusedLayers, GroupsOfOneVectorTakeAnyWindow) {
  for (const int64_t group : {4, 8, 16}) {
    for (const int64_t groups : {2, 3, 5, 19}) {
      const Network grouped = [&, stride = Pick({1, 2})](Layers& make, const Output& x) {
        return Relu(make.Conv(x, {2, 5}, group * groups, stride, groups));
      };
      EXPECT_THAT(
          Check(grouped, {1, Pick({1, 9}), Pick({3, 14}), group * groups}, AnyThreads(), NAN),
          HasStep({.kernel = "weir:direct"}));
    }
  }
}

TEST_F(FusedLayers, OneFilterServesInGroupsAndWhole) {
  const Network both = [](Layers& make, const Output& x) {
    const Output filter = make.Weights({2, 2, 5, 10});
    return Conv2D(x, filter) * Conv2D(Slice(x, {0, 0, 0, 0}, {-1, -1, -1, 5}), filter);
  };
  EXPECT_THAT(Check(both, {1, 6, 6, 10}, 1), HasSteps(2, StepPattern{.kernel = "weir:direct"}));
}

TEST_F(FusedLayers, ASignalsResidualJoinsItsConvolution) {
  const Network block = [](Layers& make, const Output& x) {
    const Output y = Conv2D(ExpandDims(x, 1), make.Weights({1, 3, 8, 8}), {.padding = kSame});
    return Relu(x + Squeeze(make.Biased(y), {1}));
  };
  EXPECT_THAT(Check(block, {2, 30, 8}, 1), HasSteps(1));
}

TEST_F(FusedLayers, ADirectConvolutionTakesAnyWindowAndEpilogue) {
  for (int i = 0; i < 40; ++i) {
    const int64_t depth = Pick({1, 3, 3, 25, 25, 130, 530});
    const int64_t groups = depth > 100 ? 1 : Pick({1, 1, 3}),
                  batch = depth > 100 ? 1 : Pick({1, 2});
    const Shape shape{batch, Pick({9, 12}), depth > 10 ? 7 : Pick({9, 40}), groups * depth};
    const Shape filter{Pick({1, 2, 5}), Pick({2, 4}), depth, groups * Pick({4, 17, 40})};
    const ConvOptions options{.strides = {Pick({1, 2}), Pick({1, 3})},
                              .padding = AnyPadding(),
                              .dilations = {Pick({1, 2}), Pick({1, 2})}};
    const auto activate = Pick({Relu6, Swish, StopGradient});
    const Network pair = [&](Layers& make, const Output& x) {
      const auto convolve = [&] {
        return make.Biased(Conv2D(x, make.Weights(filter, 8 * depth), options));
      };
      const Output residual = convolve();
      return Neg(activate(residual + convolve()));
    };
    EXPECT_THAT(Check(pair, shape, AnyThreads(), Pick({1.0F, NAN})),
                HasStep({.kernel = "weir:direct"}))
        << i;
  }
}

TEST_F(FusedLayers, WinogradTakesLinesLargerSquaresAndDilations) {
  for (const Extent2& window : {Extent2{1, 3}, {5, 1}, {1, 7}, {7, 1}, {5, 5}, {3, 3}}) {
    for (const int64_t dilation : {1, 2}) {
      const ConvOptions options{.padding = Pick({kSame, kValid}),
                                .dilations = {dilation, dilation}};
      const auto activate = Pick({Relu, Swish});
      const Network layer = [&](Layers& make, const Output& x) {
        return activate(
            make.Biased(Conv2D(x, make.Weights({window.height, window.width, 96, 80}), options)));
      };
      const Shape shape = window.height == 1  ? Shape{2, 1, 151, 96}
                          : window.width == 1 ? Shape{1, 101, 3, 96}
                                              : Shape{1, 23, 22, 96};
      const float first = Pick({1.0F, 1.0F, NAN});
      EXPECT_THAT(Check(layer, shape, AnyThreads(), first),
                  HasStep({.kernel = testing::StartsWith("weir:winograd")}));
    }
  }
}

TEST_F(FusedLayers, WinogradPoolsItsTilesIfTheyHoldWholeWindows) {
  for (int i = 0; i < 12; ++i) {
    const int64_t window = Pick({2, 2, 3}), side = Pick({7, 8, 23});
    const bool same = Pick({false, true});
    const PoolOptions pooling{
        .window = {window, window}, .strides = Extent2{2, 2}, .padding = same ? kSame : kValid};
    const auto activate = Pick({Relu, Swish});
    const Network stage = [&](Layers& make, const Output& x) {
      return MaxPool(activate(make.Conv(x, {3, 3}, 80)), pooling);
    };
    const bool whole = window == 2 && (side % 2 == 0 || !same);
    EXPECT_THAT(
        Check(stage, {Pick({1, 2}), side, 30, 48}, AnyThreads(), Pick({1.0F, NAN})),
        AllOf(HasSteps(whole ? 1 : 2), HasStep({.kernel = testing::StartsWith("weir:winograd")})));
  }
}

TEST_F(FusedLayers, ASmallImageTakesABiasAndAResidualThroughWinograd) {
  const Network block = [](Layers& make, const Output& x) {
    return Relu(make.Conv(x, {3, 3}, 96) + x);
  };
  for (const float first : {1.0F, NAN})
    EXPECT_THAT(Check(block, {1, 7, 7, 96}, AnyThreads(), first),
                AllOf(HasSteps(1), HasStep({.kernel = testing::StartsWith("weir:winograd")})));
}

TEST_F(FusedLayers, AFewOutputChannelsAreDotProducts) {
  for (int i = 0; i < 20; ++i) {
    const Extent2 window = Pick<Extent2>({{1, 1}, {1, 7}, {3, 3}});
    const int64_t channels = Pick({1, 2, 3}), stride = Pick({1, 2});
    const auto activate = Pick({Relu6, Tanh});
    const Network head = [&](Layers& make, const Output& x) {
      return activate(make.Conv(x, window, channels, stride));
    };
    EXPECT_THAT(Check(head, {Pick({1, 2}), Pick({1, 13}), 23, Pick({16, 21, 64})}, AnyThreads(),
                      Pick({1.0F, NAN, INFINITY})),
                AllOf(HasSteps(1), HasStep({.kernel = "weir:narrow"})));
  }
}

TEST_F(FusedLayers, AFirstLayerTakesItsPoolingAlong) {
  for (int i = 0; i < 20; ++i) {
    const int64_t size = Pick({3, 7}), stride = Pick({1, 2}), channels = Pick({5, 32});
    const PoolOptions pooling{.window = {Pick({2, 3}), Pick({2, 3})},
                              .strides = Extent2{Pick({1, 2, 4}), Pick({1, 2})},
                              .padding = Pick({kSame, kValid})};
    const auto activate = Pick({Relu, Swish});
    const Network first = [&](Layers& make, const Output& x) {
      return MaxPool(activate(make.Conv(x, {size, size}, channels, stride)), pooling);
    };
    EXPECT_THAT(Check(first, {Pick({1, 3}), 67, Pick({6, 45}), 3}, Pick({1, 3}), Pick({1.0F, NAN})),
                AllOf(HasSteps(1), HasStep({.kernel = "weir:direct_pooled"})));
  }
}

Output Branches(Layers& make, const Output& x) {
  return Concat({Relu(make.Conv(x, {1, 1}, 21)), Relu(make.Conv(x, {3, 3}, 32)), x,
                 Swish(make.Conv(x, {5, 5}, 9)), Bottleneck{0, 7}(make, x)},
                -1);
}

TEST_F(FusedLayers, ConvolutionsWriteIntoTheirConcatenation) {
  const Network negated = [](Layers& make, const Output& x) { return Neg(Branches(make, x)); };
  for (const float first : {1.0F, INFINITY}) {
    EXPECT_THAT(Check(negated, {2, 15, 13, 16}, 2, first),
                AllOf(HasSteps(6), HasStep({.kernel = testing::StartsWith("weir:winograd")}),
                      HasNoStep({.kernel = "weir:copy"})));
  }
}

TEST_F(FusedLayers, PixelsThatEveryReaderSkipsAreNotComputed) {
  for (const int64_t other_stride : {2, 1}) {
    const Network stages = [&](Layers& make, const Output& x) {
      const Output narrow = Relu(
          BiasAdd(Conv2D(x, make.Weights({4, 3, 6, 5}), {.padding = kSame}), make.Weights({5})));
      const Output y =
          Relu(BiasAdd(Conv2D(narrow, make.Weights({1, 1, 5, 6})), make.Weights({6})) + x);
      const Output shortcut = make.Conv(y, {1, 1}, 7, 2);
      return make.Conv(Tanh(make.Conv(y, {1, 1}, 4, other_stride)), {3, 3}, 7, 3 - other_stride) +
             shortcut;
    };
    const PlanView steps = Check(stages, {2, 9, 12, 6}, AnyThreads(), NAN);
    const auto is_thinned = [](const StepView& step) {
      return !step.results.empty() && step.results[0].shape == Shape{2, 5, 6, 5};
    };
    EXPECT_EQ(std::ranges::any_of(steps.steps, is_thinned), other_stride == 2) << Describe(steps);
  }
}

TEST_F(FusedLayers, AFetchedConcatenationIsWhole) {
  EXPECT_THAT(Check(Branches, {1, 6, 5, 16}, 1), HasStep({.kernel = "weir:place"}));
}

TEST_F(FusedLayers, BranchesThatTurnOutToDifferInSizeAreAnError) {
  const Graph graph;
  Layers make(graph, kFloat32);
  const Output x = Placeholder(graph, "x", kFloat32, {1, kAny, 4, 2});
  const Output y = Concat({make.Conv(x, {1, 1}, 8), Conv2D(x, make.Weights({2, 1, 2, 8}))}, 3);
  EXPECT_THAT(Session(graph).Run({{x, RandomFloats({1, 5, 4, 2})}}, {y}), FailsWith("must match"));
}

TEST_F(FusedLayers, ADenseBlockNeverJoinsOrNormalisesInMemory) {
  const Network block = [](Layers& make, const Output& input) {
    Output x = input;
    const auto squeeze = [&](int64_t channels) {
      return make.Conv(Relu(make.Biased(x * make.Weights({x.shape()[3]}, 3))), {1, 1}, channels);
    };
    for (int i = 0; i < 3; ++i) x = Concat({x, squeeze(19)}, 3);
    return squeeze(300);
  };
  for (const int64_t channels : {40, 500}) {
    EXPECT_THAT(Check(block, {2, 11, 13, channels}, AnyThreads(), NAN), HasSteps(4));
  }
}

TEST_F(FusedLayers, AScaleThatDiffersFromPixelToPixelRunsByItself) {
  const Network scaled = [](Layers& make, const Output& x) {
    return make.Conv(x * Sum(x, {3}, {.keep_dims = true}), {1, 1}, 8);
  };
  EXPECT_THAT(Check(scaled, {2, 5, 5, 4}, 1), HasSteps(3));
}

TEST_F(FusedLayers, SqueezeAndExciteMakesNoPassOfItsOwn) {
  for (int i = 0; i < 16; ++i) {
    const bool keep_dims = Pick({false, true}), fusable = i % 4 != 0;
    const int64_t wide = Pick({19, 96}), size = fusable ? Pick({3, 5}) : 2;
    const Bottleneck front{wide, 0, {size, size}, {1, 1}, kSame, Pick({Relu, Swish})};
    const Network block = [&](Layers& make, const Output& x) {
      const Output y = front(make, x);
      const Output means = Reshape(Mean(y, {1, 2}, {.keep_dims = keep_dims}), {-1, 1, 1, wide});
      const Output gate = Sigmoid(make.Conv(Relu(make.Conv(means, {1, 1}, 4)), {1, 1}, wide));
      return make.Conv(gate * y, {1, 1}, x.shape()[3]) + x;
    };
    EXPECT_THAT(Check(block, {Pick({1, 3}), Pick({7, 31}), 9, 6}, AnyThreads()),
                fusable ? HasSteps(4) : HasStep({.kernel = "weir:with_means"}));
  }
}

class ReducedPrecision : public testing::Test {
 protected:
  ReducedPrecision() {
    const Graph graph;
    Layers make(graph, kFloat32);
    const Output x = Placeholder(graph, "x", kFloat32, {2, 30, 30, 24});
    const Output shortcut = make.Conv(x, {1, 1}, 48, 2);
    const Output y = make.Dense(Relu(make.Conv(x, {5, 5}, 48, 2) + shortcut), 64);
    const Tensor image = RandomFloats(x.shape());
    full_ = Elements(Must(Session(graph).Run({{x, image}}, {y}))[0]);
    const Plan plan = Must(Session(graph, {.precision = Precision::kBFloat16}).Compile({{x}, {y}}));
    reduced_ = Elements(Must(plan.Run({image}))[0]);
    steps_ = ViewOf(plan, {x.shape()});
  }

  const bool cpu_has_it_ = __builtin_cpu_supports("avx512bf16") != 0;
  const StepPattern rounding_{.kernel = testing::StartsWith("onednn:bf16")};
  std::vector<float> full_, reduced_;
  PlanView steps_;
};

TEST_F(ReducedPrecision, BFloat16RoundsTheFactors) {
  if (!cpu_has_it_) GTEST_SKIP() << "this CPU has no bfloat16 products";
  EXPECT_THAT(steps_, HasStep(rounding_));
  EXPECT_FALSE(reduced_ == full_);
  EXPECT_THAT(reduced_, testing::Pointwise(testing::FloatNear(0.03F), full_));
}

TEST_F(ReducedPrecision, ACpuWithoutBFloat16KeepsFloat32) {
  if (cpu_has_it_) GTEST_SKIP() << "this CPU has bfloat16 products";
  EXPECT_THAT(steps_, HasNoStep(rounding_));
  EXPECT_TRUE(reduced_ == full_);
}

}  // namespace
}  // namespace weir
