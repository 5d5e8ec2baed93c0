// The expected numbers are PyTorch 2.13's, in float64, for the same weights and inputs.

#include "weir/tests/testing.h"

namespace weir::nn {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

auto AreNear(const std::vector<float>& expected) { return Pointwise(FloatNear(2e-5), expected); }

Tensor Wave(const Shape& shape, int phase) {
  std::vector<float> values(shape.num_elements());
  for (int i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(std::sin(i * 0.7 + phase) / 2);
  return Tensor::Of(values, shape);
}

class LayersTest : public testing::Test {
 protected:
  // Its first size is unknown, and it is Wave(shape, -1) unless it is fed.
  Output In(const Shape& shape) const {
    Shape declared = shape;
    declared.set(0, kAny);
    return PlaceholderWithDefault(graph_, "", Wave(shape, -1), declared);
  }

  std::vector<float> Fetch(const Output& y, const TensorRefs& targets = {}) const {
    return Elements(Must(session_.Run({}, {y}, targets))[0]);
  }

  // With weight k of the graph set to Wave(shape, k).
  std::vector<float> WithWaves(const Output& y) const {
    for (int k = 0; const Output& weight : Variables(graph_)) {
      EXPECT_THAT(session_.store().Set(weight.name(), Wave(weight.shape(), k++)), IsOk());
    }
    return Fetch(y);
  }

  Graph graph_;
  Session session_{graph_};
  Output training_ = TrainingStep(graph_, {});
};

TEST_F(LayersTest, DenseWorksOnTheLastAxis) {
  const Output y = Dense("dense", 2)(In({1, 3, 2}));
  EXPECT_EQ(y.shape(), (Shape{kAny, 3, 2}));
  EXPECT_THAT(WithWaves(y), AreNear({0.34793, 0.296536, 0.640296, 0.750875, 0.568177, 0.781827}));
}

TEST_F(LayersTest, ConvolutionInGroups) {
  EXPECT_THAT(
      WithWaves(Conv2D("conv", 2, {2, 2}, {.groups = 2})(In({1, 3, 3, 2}))),
      AreNear({0.728304, 0.905292, 0.638319, 0.742067, 0.123742, 0.138862, 0.553382, 0.700242}));
}

TEST_F(LayersTest, TransposedConvolution) {
  const Output y = ConvTranspose2D("up", 1, {2, 3}, {.strides = {2, 2}})(In({1, 1, 2, 2}));
  EXPECT_EQ(y.shape(), (Shape{kAny, 2, 5, 1}));
  EXPECT_THAT(WithWaves(y), AreNear({0.373141, 0.149655, 0.519714, 0.708998, 0.375193, 0.676671,
                                     0.552291, -0.0942234, 0.363025, 0.704862}));
  EXPECT_EQ(ConvTranspose2D("same", 4, {3, 3}, {.strides = {2, 3}, .padding = kSame})(y).shape(),
            (Shape{kAny, 4, 15, 4}));
}

TEST_F(LayersTest, LayerNorm) {
  EXPECT_THAT(WithWaves(LayerNorm("norm")(In({2, 3}))),
              AreNear({0.420735, 0.466201, 0.962532, 0.420735, 0.800952, -0.3431}));
}

TEST_F(LayersTest, LayerNormOfHalvesDoesNotOverflow) {
  const Output x = Cast(Const(graph_, {-300.F, 300.F}), kFloat16);
  EXPECT_THAT(Fetch(Cast(LayerNorm("norm")(x), kFloat32)), ElementsAre(-1, 1));
}

TEST_F(LayersTest, Rnn) {
  EXPECT_THAT(WithWaves(Rnn("rnn", 2)(In({1, 3, 2})).outputs),
              AreNear({0.364307, 0.0143924, 0.681734, 0.571446, 0.793908, 0.690855}));
}

TEST_F(LayersTest, Gru) {
  EXPECT_THAT(WithWaves(Gru("gru", 2)(In({1, 3, 2})).outputs),
              AreNear({-0.440001, -0.216931, -0.418126, -0.109469, -0.39778, -0.147826}));
}

TEST_F(LayersTest, LstmGoesOnFromAGivenState) {
  Lstm lstm("lstm", 2);
  const Output x = In({1, 3, 2});
  const std::vector<Output> parts = SplitBySizes(x, {2, 1}, 1);
  const Sequence start = lstm(parts[0]);
  EXPECT_THAT(Fetch(graph_.Find("lstm/bias")), ElementsAre(0, 0, 1, 1, 0, 0, 0, 0));
  const Output joined = Concat({start.outputs, lstm(parts[1], start.state).outputs}, 1);
  for (const Output& y : {lstm(x).outputs, joined})
    EXPECT_THAT(WithWaves(y),
                AreNear({-0.181518, -0.0963244, -0.137703, -0.0899918, -0.128886, -0.119757}));
}

TEST_F(LayersTest, ARecurrentLayerOfUnknownLengthIsTheUnrolledOne) {
  const Output x = In({2, 4, 3});
  const Output open = PlaceholderWithDefault(graph_, "open", x, {kAny, kAny, 3});
  Gru gru("gru", 2);
  Lstm lstm("lstm", 3);
  const auto results = [&](const Output& input) {
    const Sequence y = lstm(gru(input).outputs);
    EXPECT_EQ(y.outputs.shape()[2], 3);
    std::vector<Output> all = Gradients({y.outputs, y.state[1]}, TrainableVariables(graph_));
    all.push_back(y.outputs);
    return Must(session_.Run({{open, Wave({2, 4, 3}, -1)}}, all));
  };
  const std::vector<Tensor> looped = results(open), unrolled = results(x);
  for (size_t i = 0; i < looped.size(); ++i) EXPECT_TRUE(Close(looped[i], unrolled[i])) << i;
}

TEST_F(LayersTest, Attention) {
  EXPECT_THAT(WithWaves(Attention("attention", 4, 2)(In({1, 3, 2}))),
              AreNear({0.474095, 0.50883, 0.304254, -0.0434176, 0.473923, 0.508715, 0.304251,
                       -0.0433071, 0.473247, 0.508471, 0.304553, -0.0426007}));
}

TEST_F(LayersTest, CausalAttentionIsALowerTriangularMask) {
  const Output x = In({1, 3, 2});
  const std::vector<float> expected = {0.453412, 0.511464, 0.328965, -0.00825039,
                                       0.468892, 0.513859, 0.31715,  -0.0287193,
                                       0.473247, 0.508471, 0.304553, -0.0426007};
  EXPECT_THAT(WithWaves(Attention("attention", 4, 2, {.causal = true})(x)), AreNear(expected));

  const Graph other;
  const Output same = Const(other, Wave({1, 3, 2}, -1));
  const Output mask = Cast(Const(other, Tensor::Of({1, 0, 0, 1, 1, 0, 1, 1, 1}, {3, 3})), kBool);
  const Output masked = Attention("attention", 4, 2)(same, same, mask);
  EXPECT_THAT(Elements(Must(Session(other, {.store = session_.store()}).Run({}, {masked}))[0]),
              AreNear(expected));
}

TEST_F(LayersTest, BatchNormLearnsItsStatisticsOnlyInTraining) {
  const Output x = PlaceholderWithDefault(graph_, "x", Tensor::Of({1.F, 5.F}, {2, 1}), {kAny, 1});
  const Output y = BatchNorm("norm", {.momentum = 0.5})(x);
  EXPECT_THAT(Fetch(y), Pointwise(FloatNear(1e-4), {1, 5}));
  EXPECT_THAT(Fetch(y, {training_}), AreNear({-1, 1}));
  Must(session_.Run({{x, Tensor::Zeros(kFloat32, {0, 1})}}, {y}, {training_}));
  // The moving mean is (0 + 3) / 2, and the moving variance (1 + 8) / 2.
  const std::vector<float> expected = {-0.5F / std::sqrt(4.5F), 3.5F / std::sqrt(4.5F)};
  EXPECT_THAT(Fetch(y), AreNear(expected));
  const Session frozen(Must(Freeze(session_, {.outputs = {{"y", y}}})));
  EXPECT_THAT(Elements(Must(frozen.Run({}, {"y"}))[0]), AreNear(expected));
}

TEST_F(LayersTest, EachApplicationOfABatchNormMovesItsStatisticsInTurn) {
  BatchNorm norm("norm", {.momentum = 0.5});
  const Output x = Const(graph_, Tensor::Of({8.F, 8.F}, {2, 1}));
  Fetch(AddN({norm(x), norm(x), norm(x)}), {training_});
  EXPECT_THAT(Fetch(graph_.Find("norm/mean")), ElementsAre(7));
  EXPECT_THAT(Fetch(graph_.Find("norm/variance")), ElementsAre(0.125));
}

TEST_F(LayersTest, RefuseSettingsThatWouldLearnNonsense) {
  const Output x = In({2, 1});
  EXPECT_THAT(BatchNorm("norm", {.momentum = 99})(x), FailsWith("is not in [0, 1]"));
  EXPECT_THAT(Dense("dense", 1)(Cast(x, kUInt8)), FailsWith("'dense': its kernel would be uint8"));
  EXPECT_THAT(Huber(x, x, -1), FailsWith("must be above 0"));
}

TEST_F(LayersTest, DropoutKeepsTheMeanAndDrawsAfreshEachTime) {
  Dropout dropout("dropout", 0.75);
  const Output ones = OnesLike(In({4000}));
  const Output y = dropout(ones);
  EXPECT_THAT(Fetch(y), Each(1));
  const std::vector<float> first = Fetch(y, {training_});
  EXPECT_THAT(first, Each(testing::AnyOf(0, 4)));
  EXPECT_NEAR(std::ranges::count(first, 4), 1000, 100);
  EXPECT_NE(Fetch(y, {training_}), first);
  EXPECT_NE(Fetch(dropout(ones), {training_}), first);
  EXPECT_EQ(Elements(Must(Session(graph_).Run({}, {y}, {training_}))[0]), first);
}

TEST_F(LayersTest, AShardedEmbeddingDealsOutItsRows) {
  const Output ids =
      PlaceholderWithDefault(graph_, "ids", Tensor::Of({4, 0, 3, 4}, {2, 2}), {kAny, 2});
  const Output y = Embedding("words", 5, 1, {.shards = 3})(ids);
  EXPECT_EQ(y.shape(), (Shape{kAny, 2, 1}));
  ASSERT_THAT(session_.store().Set("words/table_0", Tensor::Of({0.F, 30.F}, {2, 1})), IsOk());
  ASSERT_THAT(session_.store().Set("words/table_1", Tensor::Of({10.F, 40.F}, {2, 1})), IsOk());
  EXPECT_THAT(Fetch(y), ElementsAre(40, 0, 30, 40));
  Fetch(y, {Minimize(Sum(y, {0, 1, 2}), Sgd{.rate = 1})});
  EXPECT_THAT(Fetch(y), ElementsAre(38, -1, 29, 38));
  for (const int id : {5, -1}) {
    EXPECT_THAT(session_.Run({{ids, Tensor::Of({0, id}, {1, 2})}}, {y}),
                FailsWith("not in [0, 1)"));
  }
}

TEST_F(LayersTest, GradientsReachEveryWeightOfEveryLayer) {
  const Output ids = Const(graph_, Tensor::Of({0, 1, 2, 3, 2, 1}, {2, 3}));
  Output x = Embedding("words", 4, 4, {.initializer = Normal(1)})(ids);
  x = Gru("gru", 4)(Lstm("lstm", 4)(Rnn("rnn", 4)(x).outputs).outputs).outputs;
  x = LayerNorm("layer")(x + Attention("attention", 4, 2, {.causal = true, .dropout = 0.1})(x));
  x = Conv2D("conv", 3, {2, 2},
             {.bias = false})(ConvTranspose2D("up", 2, {2, 2})(ExpandDims(x, 3)));
  const Output logits = Dense("dense", 2)(Flatten(BatchNorm("batch")(x)));
  const Output loss = SoftmaxCrossEntropy(logits, Const(graph_, {0, 1}));
  const Output step = Minimize(loss, TrainableVariables(graph_), Adam{.rate = 0.02});
  EXPECT_GT(Fetch(loss, {step})[0], 0.2);
  for (int i = 0; i < 40; ++i) Fetch(loss, {step});
  EXPECT_LT(Fetch(loss, {step})[0], 0.01);
}

TEST(Initializers, HaveTheirVariancesAndDependOnlyOnTheSeedAndTheName) {
  const auto draw = [](const Initializer& initializer, const char* name, int64_t seed) {
    const Graph graph;
    EXPECT_THAT(SetSeed(graph, seed), IsOk());
    const Output value = initializer(graph, name, kFloat32, {2, 2, 50, 150});
    return Elements(Must(Session(graph).Run({}, {Mean(Square(value), {0, 1, 2, 3})}))[0])[0];
  };
  EXPECT_NEAR(draw(GlorotUniform(), "a", 0) * (200 + 600) / 2, 1, 0.03);
  EXPECT_NEAR(draw(HeNormal(), "a", 0) * 200 / 2, 1, 0.03);
  EXPECT_EQ(draw(Normal(1), "a", 1), draw(Normal(1), "a", 1));
  EXPECT_NE(draw(Normal(1), "a", 1), draw(Normal(1), "b", 1));
  EXPECT_NE(draw(Normal(1), "a", 1), draw(Normal(1), "a", 2));
}

TEST_F(LayersTest, MisuseIsNamed) {
  Dense dense("dense", 2);
  EXPECT_THAT(dense(In({1, 3})), IsOk());
  EXPECT_THAT(dense(In({1, 4})),
              FailsWith("'dense': its kernel is float32[3,2], but this input needs"));
  EXPECT_THAT(Dense("dense", 2)(In({1, 3})), FailsWith("the name 'dense/kernel' is taken"));
  EXPECT_THAT(Dense("a", 2)(In({3})), FailsWith("its kernel would be [?,2]"));
  EXPECT_THAT(Conv2D("b", 2, {1, 1})(In({1, 3})), FailsWith("it needs images"));
  EXPECT_THAT(Conv2D("c", 3, {1, 1}, {.groups = 2})(In({1, 1, 1, 2})), FailsWith("2 groups"));
  EXPECT_THAT(Dropout("d", 1)(In({1})), FailsWith("is not in [0, 1)"));
  EXPECT_THAT(Lstm("e", 2)(In({1, 3})).state[1], FailsWith("[batch, time, features]"));
  EXPECT_THAT(Lstm("f", 2)(In({1, 1, 3}), {In({1, 2})}).outputs, FailsWith("2 tensors, not 1"));
  EXPECT_THAT(Attention("g", 4, 3)(In({1, 1, 4})), FailsWith("3 heads"));
}

TEST_F(LayersTest, Losses) {
  const Output a = Const(graph_, Wave({2, 3}, 0)) * 6, b = Const(graph_, Wave({2, 3}, 2));
  const Output labels = Const(graph_, {2, 0});
  EXPECT_THAT(Fetch(Stack({SoftmaxCrossEntropy(a, labels), SoftmaxCrossEntropy(a, Softmax(b)),
                           SigmoidCrossEntropy(a, b + 0.5), MeanSquaredError(a, b),
                           MeanAbsoluteError(a, b), Huber(a, b, 1.5)})),
              AreNear({0.276248, 1.97022, 1.24739, 4.06908, 1.74319, 1.63423}));
  EXPECT_THAT(Fetch(Accuracy(a, labels)), ElementsAre(1));
  EXPECT_THAT(Fetch(Accuracy(a, OneHot(Const(graph_, {2, 1}), 3))), ElementsAre(0.5));
  EXPECT_FALSE(MeanSquaredError(In({2, 1}), In({2})).ok());
}

}  // namespace
}  // namespace weir::nn
