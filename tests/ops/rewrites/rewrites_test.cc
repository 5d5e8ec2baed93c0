#include <limits>

#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

class Rewriting : public testing::Test {
 protected:
  // The ops of each step, after checking the results against the reference.
  std::vector<std::string> Steps(const TensorRefs& fetches) const {
    const auto expected = Must(ReferenceSession(graph).Run({{x, feed}}, fetches));
    const Plan plan = Must(Session(graph).Compile({{x}, fetches}));
    const auto actual = Must(plan.Run({feed}));
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(Close(actual[i], expected[i]));
    return OpsIn(ViewOf(plan, {feed.shape()}));
  }

  static Output Conv(const Output& image, const ConvOptions& options = {.padding = kSame}) {
    return Conv2D(image, RandomFloats({3, 3, 8, 8}), options);
  }

  static Output Normalised(const Output& image, DataFormat format = kNHWC) {
    return BatchNorm(image, RandomFloats({8}), RandomFloats({8}), RandomFloats({8}),
                     Tensor::Of(std::vector<float>(8, 2), {8}), {.format = format});
  }

  Graph graph;
  Output x = Placeholder(graph, "x", kFloat32, {kAny, 8, 8, 8});
  Tensor feed = RandomFloats({2, 8, 8, 8});
};

TEST_F(Rewriting, AResidualBlockIsOneStep) {
  const Output padded = Pad(x, {{0, 0}, {1, 1}, {1, 1}, {0, 0}});
  const Output y = Relu(Normalised(BiasAdd(Conv(padded, {}), RandomFloats({8}))) + x);
  EXPECT_THAT(Steps({y}), ElementsAre("Conv2D+BiasAdd+AddV2+Relu"));
}

TEST_F(Rewriting, KerasSpellingsOfBatchNormAndSwishAreSeenThrough) {
  const Output inverse =
      Rsqrt(Reshape(Square(Const(graph, RandomFloats({16}))), {1, 1, 1, 16}) + 1);
  const Output shift = RandomFloats({16}) - RandomFloats({16}) * inverse;
  const Output y = DepthwiseConv2D(x, RandomFloats({3, 3, 8, 2})) * inverse + shift;
  EXPECT_THAT(Steps({Identity(y * Sigmoid(1 * y))}),
              ElementsAre("DepthwiseConv2dNative+BiasAdd+_Swish"));
}

TEST_F(Rewriting, HardSwishAndHardSigmoidJoinTheLayerBeforeThem) {
  const Output y = BiasAdd(Conv(x), RandomFloats({8}));
  const Output gate = Minimum(Maximum(y * (1.0 / 6) + 0.5, 0), 1);
  for (const Output& swish : {y * gate, y * (Relu6(y + 3) / 6), Relu6(3 + y) * y * (1.0 / 6)}) {
    EXPECT_THAT(Steps({swish}), ElementsAre("Conv2D+BiasAdd+_HardSwish"));
  }
  for (const Output& sigmoid : {gate, Relu6(y + 3) / 6, Maximum(0, Minimum(0.2 * y + 0.5, 1))}) {
    EXPECT_THAT(Steps({sigmoid}), ElementsAre("Conv2D+BiasAdd+_Saturate"));
  }
  EXPECT_THAT(Steps({x * (Relu6(x + 2) / 6)}), ElementsAre("AddV2+Mul+_Saturate+Mul"));
  EXPECT_THAT(Steps({x * Relu6(x + 3) / 5}), ElementsAre("AddV2+Relu6+Mul+RealDiv"));
  EXPECT_THAT(Steps({Minimum(Maximum(x, 1), 0)}), ElementsAre("Maximum+Minimum"));
}

TEST_F(Rewriting, KerasDenseOverAnImageIsOneStep) {
  const Tensor weights = RandomFloats({8, 8});
  const auto dense = [&](const Input& flat, const Input& sizes) {
    const Output y = Reshape(MatMul(Reshape(x, flat), weights), sizes);
    return BiasAdd(y, RandomFloats({8})) * RandomFloats({8}) + x;
  };
  const auto sizes = [&](const Input& axes) { return Gather(ShapeOf(x), axes); };
  const auto with_columns = [](const Output& rows) {
    return Concat({rows, Tensor::Of({8}, {1})}, 0);
  };
  const Output flat = Stack({Prod(sizes({0, 1, 2}), {0}), Prod(sizes(Tensor::Of({3}, {1})), {0})});
  for (const Output& y :
       {dense(flat, with_columns(sizes({0, 1, 2}))), dense({-1, 8}, {-1, 8, 8, 8})}) {
    EXPECT_THAT(Steps({y}), ElementsAre("BatchMatMulV2+BiasAdd+AddV2"));
  }
  const Output swapped = Reshape(MatMul(Reshape(x, flat), weights), with_columns(sizes({1, 0, 2})));
  EXPECT_THAT(Steps({swapped}), ElementsAre("MatMul"));
  EXPECT_THAT(Session(graph).Run({{x, feed}}, {dense({64, 8}, {-1, 8, 8, 8})}),
              FailsWith("does not fit"));
}

TEST_F(Rewriting, ABiasAndAnActivationReachTheirLayerThroughViews) {
  const Output heads = Reshape(BatchMatMul(x, RandomFloats({8, 12})), {-1, 64, 3, 4});
  EXPECT_THAT(Steps({Relu(heads * RandomFloats({1, 3, 4}) + RandomFloats({3, 4}))}),
              ElementsAre("BatchMatMulV2+BiasAdd+Relu"));
  EXPECT_THAT(
      Steps({Einsum("abcd,def->abcef", {x, RandomFloats({8, 3, 4})}) + RandomFloats({3, 4})}),
      ElementsAre("MatMul+BiasAdd"));
  const Output columns = Reshape(BatchMatMul(x, RandomFloats({8, 4})), {-1, 4, 4});
  EXPECT_THAT(Steps({columns + RandomFloats({4, 1})}), ElementsAre("BatchMatMulV2", "AddV2"));
  EXPECT_THAT(Steps({heads + RandomFloats({4})}), ElementsAre("BatchMatMulV2", "AddV2"));
  EXPECT_THAT(Steps({Relu(heads), heads}), ElementsAre("BatchMatMulV2", "Relu"));
}

TEST_F(Rewriting, ASliceOfEverythingIsDropped) {
  const Output fixed = Neg(Reshape(x, {16, 64}));
  EXPECT_THAT(Steps({Abs(StridedSlice(fixed, {-16, 0}, {99, 64}, {1, 1}))}),
              ElementsAre("Neg+Abs"));
  EXPECT_THAT(Steps({Abs(Slice(fixed, {0, 0}, {-1, 64}))}), ElementsAre("Neg+Abs"));
  EXPECT_THAT(Steps({StridedSlice(fixed, {0, 63}, {16, -99}, {1, -1})}),
              ElementsAre("Neg", "StridedSlice"));
}

TEST_F(Rewriting, SlicesThatChangePlacesAreARoll) {
  const Output fixed = Neg(Reshape(x, {16, 64}));
  const Output down = Concat({Slice(fixed, {3, 0}, {-1, -1}), Slice(fixed, {0, 0}, {3, -1})}, 0);
  const auto across = [&](int first, int second) {
    return Concat({Slice(down, {0, first}, {-1, 4}), Slice(down, {0, second}, {-1, 60})}, -1);
  };
  EXPECT_THAT(Steps({across(60, 0)}), ElementsAre("Neg", "Roll"));
  EXPECT_THAT(Steps({across(59, 0)}), ElementsAre("Neg", "Roll", "Slice", "Slice", "ConcatV2"));
  EXPECT_THAT(Steps({across(60, 1)}), ElementsAre("Neg", "Roll", "Slice", "Slice", "ConcatV2"));
}

TEST_F(Rewriting, AShuffleOfTwoHalvesInterleavesOnlyWhatIsRead) {
  const Output a = Reshape(x, {128, 8}), both = Concat({a, Neg(a)}, 1);
  std::vector<int64_t> order = {0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15};
  const Output shuffled = Gather(both, order, {.axis = -1});
  EXPECT_THAT(Steps({shuffled}), ElementsAre("Neg", "_Interleave"));
  EXPECT_THAT(Steps({Slice(shuffled, {0, 0}, {-1, 6}),
                     StridedSlice(shuffled, {0, -10}, {128, 16}, {1, 1})}),
              ElementsAre("Neg", "_Interleave", "_Interleave"));
  for (const Output& part : {Slice(shuffled, {0, 1}, {-1, 6}), Slice(shuffled, {1, 0}, {-1, 6})}) {
    EXPECT_THAT(Steps({part}), ElementsAre("Neg", "_Interleave", "Slice"));
  }
  std::swap(order[4], order[5]);
  EXPECT_THAT(Steps({Gather(both, order, {.axis = 1})}), testing::Contains("GatherV2"));
}

TEST_F(Rewriting, AffineMapsFoldIntoADenseLayer) {
  const Output flat = Reshape(x, {-1, 512});
  const Output dense = MatMul(flat, RandomFloats({5, 512}), {.transpose_b = true});
  EXPECT_THAT(
      Steps({Tanh((2 * dense - RandomFloats({5})) / Tensor::Of({1.F, 2.F, 3.F, 4.F, 5.F}, {5}))}),
      ElementsAre("MatMul+BiasAdd+Tanh"));
}

TEST_F(Rewriting, AFetchedOrSharedValueIsNotFusedAway) {
  const Output conv = Conv(x);
  EXPECT_THAT(Steps({Relu(conv * 2), conv}), ElementsAre("Conv2D", "Mul+Relu"));
  EXPECT_THAT(Steps({Relu(conv) + conv}), ElementsAre("Conv2D", "Relu+AddV2"));
}

TEST_F(Rewriting, OnlyFiniteConstantsPerChannelAreFolded) {
  EXPECT_THAT(Steps({Conv(x) * RandomFloats({8, 1})}), ElementsAre("Conv2D", "Mul"));
  EXPECT_THAT(Steps({Conv(x) * RandomFloats({1, 1, 1, 1, 8})}), ElementsAre("Conv2D", "Mul"));
  EXPECT_THAT(Steps({Conv(x) * kInfinity}), ElementsAre("Conv2D", "Mul"));
  EXPECT_THAT(Steps({Conv(x) / 0}), ElementsAre("Conv2D", "RealDiv"));
  EXPECT_THAT(Steps({1 - Conv(x)}), ElementsAre("Conv2D", "Sub"));
}

TEST_F(Rewriting, AGroupThatNoKernelTakesWholeRunsInParts) {
  const Output gate = Mean(x, {1, 2}, {.keep_dims = true});
  EXPECT_THAT(Steps({Relu(Conv(x) + 1 + gate)}),
              ElementsAre("Mean", "Conv2D+BiasAdd", "AddV2+Relu"));
}

TEST_F(Rewriting, AResidualThatIsAlsoTheInputIsNotOverwritten) {
  const Output hidden = Neg(x);
  EXPECT_THAT(Steps({Neg(Conv(hidden) + hidden)}), ElementsAre("Neg", "Conv2D+AddV2", "Neg"));
  EXPECT_THAT(Steps({Neg(Conv(Conv(hidden)) + hidden)}),
              ElementsAre("Neg", "Conv2D", "Conv2D+AddV2", "Neg"));
}

TEST_F(Rewriting, PaddingFoldsOnlyWhereItChangesNothing) {
  const Paddings border = {{0, 0}, {1, 2}, {0, 1}, {0, 0}};
  const PoolOptions pool = {.window = {3, 3}};
  EXPECT_THAT(Steps({MaxPool(Pad(Relu(x), border), pool)}), ElementsAre("Relu", "MaxPool"));
  EXPECT_THAT(Steps({MaxPool(Pad(x, border, -kInfinity), pool)}), ElementsAre("MaxPool"));
  EXPECT_THAT(Steps({MaxPool(Pad(x, border), pool)}), ElementsAre("PadV2", "MaxPool"));
  EXPECT_THAT(Steps({MaxPool(Pad(Relu(x), border), {.window = {2, 2}})}),
              ElementsAre("Relu", "PadV2", "MaxPool"));
  EXPECT_THAT(Steps({AvgPool(Pad(x, border), pool)}), ElementsAre("PadV2", "AvgPool"));
  EXPECT_THAT(Steps({Conv(Pad(x, border, 1), {})}), ElementsAre("PadV2", "Conv2D"));
  EXPECT_THAT(Steps({Conv(Pad(x, border))}), ElementsAre("PadV2", "Conv2D"));
  EXPECT_THAT(Steps({Conv(Pad(x, {{1, 0}, {1, 1}, {1, 1}, {0, 0}}), {})}),
              ElementsAre("PadV2", "Conv2D"));
}

TEST_F(Rewriting, AnNchwNetworkIsTransposedOnceOnTheWayIn) {
  const ConvOptions nchw = {.padding = kSame, .format = kNCHW};
  const Output stem = Relu(Normalised(Conv(x, nchw), kNCHW));
  const Output padded = Pad(stem, {{0, 0}, {0, 0}, {2, 0}, {1, 1}});
  const Output block = Conv(padded, {.format = kNCHW}) * RandomFloats({8, 1, 1}) + stem;
  const Output pooled = MaxPool(Concat({block, stem}, 1), {.window = {2, 2}, .format = kNCHW});
  EXPECT_THAT(Steps({Mean(pooled, {2, 3})}),
              ElementsAre("Transpose", "Conv2D+BiasAdd+Relu", "Conv2D+AddV2", "ConcatV2", "MaxPool",
                          "Mean"));
}

TEST_F(Rewriting, TransposesSinkThroughOpsThatMoveElements) {
  const ConvOptions nchw = {.padding = kSame, .format = kNCHW};
  const Output groups = Reshape(Conv(x, nchw), {-1, 2, 4, 8, 8});
  const Output shuffled = Reshape(Transpose(groups, {0, 2, 1, 3, 4}), {-1, 8, 8, 8});
  const Output mirrored = MirrorPad(shuffled, {{0, 0}, {0, 0}, {2, 0}, {1, 3}});
  const Output cropped = Slice(mirrored, {0, 0, 1, 2}, {-1, -1, 8, 9});
  const std::vector<Output> parts = SplitBySizes(cropped, {3, 5}, -3);
  const Output thinned = StridedSlice(parts[1], {0, 1, 0, 0}, {9, 4, 9, 9}, {1, 1, 1, 1});
  const Output halves = Split(thinned * Max(parts[0], 1, {.keep_dims = true}), 2, 2)[1];
  EXPECT_THAT(Steps({Sum(halves, {-1, -2})}), testing::Contains("Transpose").Times(1));
}

TEST_F(Rewriting, TransposesMerge) {
  EXPECT_THAT(Steps({Transpose(Transpose(x, {1, 2, 0, 3}), {0, 3, 2, 1})}),
              ElementsAre("Transpose"));
  EXPECT_THAT(Steps({Neg(Transpose(Transpose(x, {1, 2, 0, 3}), {2, 0, 1, 3}))}),
              ElementsAre("Neg"));
}

TEST_F(Rewriting, AReshapeByItsInputsOwnSizesNeedsNoArithmetic) {
  const Output sum = Conv(x) + RandomFloats({8}), sizes = ShapeOf(sum);
  const auto last = StridedSlice(sizes, {-1}, {0}, {1}, {.shrink_axis_mask = 1});
  const Output batch = ExpandDims(Gather(sizes, 0), 0);
  // Only once the sizes are seen through is the last one known, which layer norm needs for a scale.
  for (const Output& shape :
       {Concat({batch, Tensor::Of({-1, 8}, {2})}, 0), Stack({Gather(sizes, 0), -1, last})}) {
    const Output y = Reshape(sum, shape);
    EXPECT_THAT(Steps({y * Rsqrt(Mean(y * y, {-1}, {.keep_dims = true}) + 1) * RandomFloats({8})}),
                ElementsAre("Conv2D+BiasAdd", "WeirLayerNorm"));
  }
  const Session session(graph);
  EXPECT_THAT(session.Run({{x, feed}}, {Reshape(sum, Concat({batch, batch}, 0))}),
              FailsWith("[2,2] does not fit 1024 elements"));
  EXPECT_THAT(session.Run({{x, feed}}, {Reshape(sum, Stack({Gather(sizes, 4), -1}))}),
              FailsWith("is 4, not in [0, 4)"));
}

TEST_F(Rewriting, SmallWholePowersAreProducts) {
  EXPECT_THAT(Steps({Pow(x, 2), Pow(x, 2.5)}), ElementsAre("Square", "Pow"));
  EXPECT_THAT(Steps({Pow(x, 3)}), ElementsAre("Square+Mul"));
}

TEST_F(Rewriting, EqualNodesMergeAndNearlyEqualOnesDoNot) {
  EXPECT_THAT(Steps({(x + 1) * (x + 1)}), ElementsAre("AddV2", "Mul"));
  EXPECT_THAT(Steps({LeakyRelu(x, {0.1F}), LeakyRelu(x, {0.2F})}),
              ElementsAre("LeakyRelu", "LeakyRelu"));
}

TEST_F(Rewriting, NothingIsSimplifiedThatInfinityWouldShow) {
  Must(feed.mutable_view<float>())[0] = kInfinity;
  for (const Tensor& result : Must(Session(graph).Run({{x, feed}}, {x * 0, x - x, Conv(x) * 0}))) {
    EXPECT_TRUE(std::isnan(Elements(result)[0]));
  }
}

TEST_F(Rewriting, ALongChainOfLargeConstantsFolds) {
  Output constant = Const(graph, Tensor::Zeros(kFloat32, {20, 1, 8, 8, 8}));
  for (int i = 0; i < 100; ++i) constant = Maximum(constant + 1, constant - 1);
  EXPECT_THAT(Steps({x + constant}), ElementsAre("AddV2"));
  EXPECT_THAT(Elements(Must(Session(graph).Run({}, {constant}))[0]), testing::Each(100));
}

TEST_F(Rewriting, FoldedWeightsArePackedOnceForAllPlansAndBatchSizes) {
  const Tensor weights = RandomFloats({3, 3, 8, 1024});
  const Output y = Mean(Conv2D(x, weights, {.strides = {4, 4}}) * RandomFloats({1024}), {1, 2, 3});
  const Session session(graph);
  Must(session.Run({{x, feed}}, {y}));
  const Counters before = ReadCounters();
  Must(session.Run({{x, RandomFloats({3, 8, 8, 8})}}, {y}));
  Must(session.Run({{x, feed}}, {Neg(y)}));
  EXPECT_LT((ReadCounters() - before).bytes_allocated, weights.num_bytes());
}

TEST_F(Rewriting, HalvesAreComputedInFloat32AndRounded) {
  const Output halves = Cast(Const(graph, {2048.0, 1.0, 1.0}), kFloat16);
  const auto fetched = Must(Session(graph).Run({}, {Sum(halves, {0}), halves + 1 - 1}));
  EXPECT_EQ(Elements<Float16>(fetched[0])[0], 2050);
  EXPECT_EQ(Elements<Float16>(fetched[1])[0], 2047);
}

}  // namespace
}  // namespace weir
