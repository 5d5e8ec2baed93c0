// The kernels, losses and options that training a transformer needs.

#include <cmath>
#include <limits>
#include <numbers>

#include "weir/ops/fused/quantized.h"
#include "weir/ops/fused/transformer.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir::nn {
namespace {

class Training : public testing::Test {
 protected:
  Output Fed(const Tensor& value) {
    const Output input =
        Placeholder(graph, "input" + std::to_string(feeds.size()), value.dtype(), value.shape());
    feeds.push_back({input, value});
    return input;
  }
  Output Floats(const Shape& shape) { return Fed(RandomFloats(shape)); }
  Output Weights(const std::string& name, const Shape& shape) {
    return Variable(graph, name, RandomFloats(shape));
  }

  Output Labels(int64_t count, int64_t classes) {
    std::vector<int64_t> labels(count);
    for (int64_t i = 0; i < count; ++i) labels[i] = i % 7 == 3 ? -100 : i * 37 % classes;
    return Fed(Tensor::Of(labels, {count}));
  }

  std::vector<Tensor> Values(const std::vector<Output>& fetches) const {
    return Must(Session(graph).Run(feeds, fetches));
  }

  PlanView StepsOf(const std::vector<Output>& fetches) const {
    std::vector<Shape> shapes;
    shapes.reserve(feeds.size());
    for (const Feed& feed : feeds) shapes.push_back(feed.value.shape());
    return ViewOf(Must(Session(graph).Compile({graph.inputs(), fetches})), shapes);
  }

  void ExpectEqual(const std::vector<Output>& actual, const std::vector<Output>& expected) const {
    const std::vector<Tensor> want = Must(DecomposingSession(graph).Run(feeds, expected));
    ForEachInstructionSet([&](const std::string& name) {
      const std::vector<Tensor> got = Values(actual);
      for (size_t i = 0; i < got.size(); ++i)
        EXPECT_TRUE(Close(got[i], want[i])) << name << ", value " << i;
    });
  }

  // Attention in one op, against the same in pieces. It gives the result, and then three gradients.
  void ExpectAttention(const std::array<Shape, 3>& shapes,
                       const std::vector<std::pair<ScoreStep, Output>>& masks,
                       bool zeroes_nan = false) {
    const Output q = Floats(shapes[0]), k = Floats(shapes[1]), v = Floats(shapes[2]);
    AttentionParams params = {.scale = 0.5F,
                              .factors = {{{{0, 1, 2}}, {{0, 2, 1}}, {{0, 1, 2}}}},
                              .output_axes = {0, 1, 2}};
    std::vector<Input> inputs = {q, k, v};
    Output scores = BatchMatMul(q, k, {.transpose_b = true}) * 0.5;
    for (const auto& [step, mask] : masks) {
      params.steps.push_back(step);
      inputs.emplace_back(mask);
      scores = step.kind == ScoreStep::kAdd ? scores + mask : Select(mask, scores, step.fill);
    }
    params.steps.push_back({ScoreStep::kSoftmax});
    if (zeroes_nan) params.steps.push_back({ScoreStep::kZeroNan});
    const Output whole = weir::Attention(inputs, params), pieces = BatchMatMul(Softmax(scores), v),
                 seed = Floats(whole.shape());
    const auto all_of = [&](const Output& y) {
      std::vector<Output> all = Gradients({y}, {q, k, v}, {.seeds = {seed}});
      return all.push_back(y), all;
    };
    const std::vector<Output> fused = all_of(whole);
    EXPECT_THAT(StepsOf(fused), HasStep({.kernel = "weir:attention_gradient"}));
    ExpectEqual(fused, zeroes_nan ? fused : all_of(pieces));
    if (!zeroes_nan) {
      EXPECT_TRUE(
          Close(Must(DecomposingSession(graph).Run(feeds, {fused[1]}))[0], Values({fused[1]})[0]));
    }
  }

  // True where key j is at most `ahead` after query i.
  Output Causal(int queries, int keys, int ahead) {
    return LessEqual(Range(Const(graph, 0), keys),
                     ExpandDims(Range(Const(graph, 0), queries), 1) + ahead);
  }

  Graph graph;
  std::vector<Feed> feeds;
};

TEST_F(Training, AttentionSkipsOnlyWhatItsMasksHide) {
  constexpr ScoreStep kAdd = {ScoreStep::kAdd}, kHide = {ScoreStep::kSelect, -1e30F};
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::array<Shape, 3> shapes = {Shape{2, 101, 9}, {2, 131, 9}, {2, 131, 35}};
  ExpectAttention(shapes, {});
  ExpectAttention(shapes, {{kHide, Causal(101, 131, 0)}});
  ExpectAttention(shapes, {{kAdd, Select(Causal(101, 131, 5), Floats({101, 131}), -kInfinity)}});
  // Early queries that see most, queries that see nothing, and a fill that still has weight.
  ExpectAttention(shapes, {{kHide, Reverse(Causal(101, 131, 0), {0})}});
  ExpectAttention(shapes, {{kHide, Causal(101, 131, 0)}, {kHide, LogicalNot(Causal(1, 131, 30))}});
  ExpectAttention(shapes,
                  {{kHide, Causal(101, 131, 0)}, {{ScoreStep::kSelect, -1}, Causal(101, 131, 9)}});
  ExpectAttention(shapes, {{kAdd, Select(Causal(101, 131, -4), 0.0, -kInfinity)}},
                  /*zeroes_nan=*/true);
}

TEST_F(Training, TheGradientsOfBroadcastFactorsAreSums) {
  ExpectAttention({Shape{4, 7, 5}, {1, 6, 5}, {1, 6, 3}}, {});
  ExpectAttention({Shape{1, 1, 5}, {1, 6, 5}, {3, 6, 3}}, {{{ScoreStep::kAdd}, Floats({3, 7, 6})}});
}

TEST_F(Training, NormsAndGeluHaveTheGradientsOfTheirFormulas) {
  const Output x = Floats({5, 70}), y = Gelu(LayerNorm("layer")(x) * 3) * RmsNorm("rms")(x + 1);
  const std::vector<Output> slopes = Gradients({y}, {x});
  ExpectEqual(slopes, slopes);
  ExpectEqual({RmsNorm("other")(x)}, {x * Rsqrt(Mean(Square(x), 1, {.keep_dims = true}) + 1e-5)});
}

TEST_F(Training, IgnoredLabelsAndSmoothingAreAsInPyTorch) {
  const Output logits = Fed(Tensor::Of<float>({0, 1, 2, 5, NAN, 5, 0, 0, 0}, {3, 3})),
               labels = Const(graph, {2, -100, 0});
  // With the logarithm of the first row's sum, 2.407606: (0.9 (L - 2) + 0.1 (L - 1) + ln 3) / 2.
  EXPECT_NEAR(Elements(Values({SoftmaxCrossEntropy(
                  logits, labels, {.ignored_label = -100, .smoothing = 0.1})})[0])[0],
              0.803109, 1e-5);
  EXPECT_EQ(Elements(Values({SoftmaxCrossEntropy(logits, labels * 0, {.ignored_label = 0})})[0])[0],
            0);
  EXPECT_THAT(
      Session(graph).Run(feeds, {SoftmaxCrossEntropy(logits, labels, {.ignored_label = -1})}),
      FailsWith("labels[1] is -100"));
  EXPECT_THAT(SoftmaxCrossEntropy(logits, labels, {.smoothing = 2}), FailsWith("not in [0, 1]"));
  const Output others = Floats({3, 3}), classes = Const(graph, {2, 1, 0});
  ExpectEqual({SoftmaxCrossEntropy(others, OneHot(classes, 3, 1.0, 0.0), {.smoothing = 0.2})},
              {SoftmaxCrossEntropy(others, classes, {.smoothing = 0.2})});
}

TEST_F(Training, TheLastProductJoinsItsLoss) {
  constexpr int64_t kClasses = 33'001, kRows = 257;  // Three blocks, of two sizes.
  const Output x = Floats({kRows, 5}), labels = Labels(kRows, kClasses),
               bias = Weights("bias", {kClasses});
  for (const bool transposed : {false, true}) {
    const Output weights =
        Weights(transposed ? "tied" : "own", transposed ? Shape{kClasses, 5} : Shape{5, kClasses});
    const Output logits = MatMul(x, weights, {.transpose_b = transposed}) + bias;
    const auto all_of = [&](const Output& of) {
      const Output loss = SoftmaxCrossEntropy(
          of, labels, {.ignored_label = -100, .smoothing = transposed ? 0.1 : 0});
      std::vector<Output> all = Gradients({loss * kRows}, {x, weights, bias});
      return all.push_back(loss), all;
    };
    const std::vector<Output> fused = all_of(logits);
    EXPECT_THAT(StepsOf(fused), testing::AllOf(HasSteps(1, {.op = "_ClassifierLoss"}),
                                               HasNoStep({.op = "MatMul"})));
    const std::vector<Tensor> got = Values(fused), want = Values(all_of(-(-logits)));
    for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(Close(got[i], want[i])) << i;
  }
}

TEST_F(Training, LogitsOfAJoinedLossCanStillBeFedAndDifferentiatedBy) {
  const Output x = Floats({4, 3}), labels = Const(graph, {5, 0, 1100, 7}),
               logits = Dense("last", 1101)(x);
  const Output loss = SoftmaxCrossEntropy(logits, labels, {.smoothing = 0.1}),
               plain = SoftmaxCrossEntropy(-(-logits), labels, {.smoothing = 0.1});
  const std::vector<Output> weights = TrainableVariables(graph),
                            slopes = Gradients({loss}, weights);
  ExpectEqual(slopes, Gradients({plain}, weights));
  ExpectEqual(Gradients({loss}, {logits}), Gradients({plain}, {logits}));
  ExpectEqual(Gradients({Square(slopes[0])}, {x}),
              Gradients({Square(Gradients({plain}, weights)[0])}, {x}));
  EXPECT_NEAR(Elements(Must(Session(graph).Run({{logits, Tensor::Zeros(kFloat32, {4, 1101})}},
                                               {loss}))[0])[0],
              std::log(1101), 1e-4);
  EXPECT_THAT(Session(graph).Run(feeds, {SoftmaxCrossEntropy(logits, labels + 1)}),
              FailsWith("labels[2] is 1101"));
}

TEST_F(Training, AGradientReadsFourBitWeightsAsTheyWerePacked) {
  std::vector<uint8_t> pairs(size_t{700} * 3 * 16);
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = i * i % 251;
  const Output nibbles =
      Cast(UnpackBits(Const(graph, Tensor::Of(pairs, {700, 3, 16})), 4), kFloat32) - 8;
  const Output weights = Reshape(nibbles * RandomFloats({700, 3, 1}), {700, 96}),
               x = Floats({20, 96});
  const Output y = MatMul(x, weights, {.transpose_b = true}), seed = Floats({20, 700}) / 16;
  const std::vector<Output> slopes = Gradients({y}, {x}, {.seeds = {seed}});
  const Tensor wide = Values({weights})[0];
  ExpectEqual(slopes, {MatMul(seed, wide)});

  const Session session(graph);
  Must(session.Run(feeds, {y}));
  const Plan forward = Must(session.Compile({graph.inputs(), {y}}));
  Must(forward.Run({feeds[0].value, feeds[1].value}));
  const int64_t before = ReadCounters().bytes_allocated;
  Must(session.Run(feeds, slopes));
  EXPECT_LT(ReadCounters().bytes_allocated - before,
            static_cast<int64_t>(wide.num_bytes()) + (256 << 10));
}

TEST_F(Training, RotaryEmbeddingsTurnPairsByTheirPositions) {
  const Output heads = Fed(Tensor::Of<float>({1, 1, 0, 2}, {1, 1, 1, 4}));
  const float cosine = std::cos(0.3F), sine = std::sin(0.3F);
  EXPECT_TRUE(Close(
      Values({RotaryEmbedding(heads, Const(graph, {3}), 100)})[0],
      Tensor::Of<float>({std::cos(3.0F), cosine - 2 * sine, std::sin(3.0F), 2 * cosine + sine},
                        {1, 1, 1, 4})));
  EXPECT_THAT(RotaryEmbedding(Floats({1, 1, 1, 3}), Const(graph, {3})), FailsWith("an even size"));
  for (const bool interleaved : {false, true}) {
    const Output x = Floats({2, 3, 2, 6}), cos = Floats({1, 3, 1, 4}), sin = Floats({1, 3, 1, 4}),
                 y = Square(Rotary(x, cos, sin, interleaved));
    ExpectEqual(Gradients({y}, {x}), {Gradients({y}, {x, cos})[0]});
  }
}

TEST_F(Training, NeighbouringHeadsShareTheirKeys) {
  const Output x = Floats({2, 5, 8});
  const Output shared = Attention(
      "shared", 8, 4, {.causal = true, .key_value_heads = 2, .rotary_base = 50, .bias = false})(x);
  const auto heads = [&](const std::string& part, const std::vector<int64_t>& order) {
    const Output all =
        Gather(Reshape(BatchMatMul(x, graph.Find("shared/" + part + "/kernel")), {2, 5, -1, 2}),
               order, {.axis = 2});
    return Transpose(part == "value" ? all : RotaryEmbedding(all, Range(Const(graph, 0), 5), 50),
                     {0, 2, 1, 3});
  };
  const Output scores =
      BatchMatMul(heads("query", {0, 1, 2, 3}), heads("key", {0, 0, 1, 1}), {.transpose_b = true}) /
      std::numbers::sqrt2;
  const Output mixed =
      BatchMatMul(Softmax(Select(Causal(5, 5, 0), scores, -1e9)), heads("value", {0, 0, 1, 1}));
  const Output plain = BatchMatMul(Reshape(Transpose(mixed, {0, 2, 1, 3}), {2, 5, 8}),
                                   graph.Find("shared/output/kernel"));
  ExpectEqual({shared}, {plain});
  ExpectEqual(Gradients({Sin(shared)}, Variables(graph)),
              Gradients({Sin(plain)}, Variables(graph)));
  EXPECT_THAT(Attention("uneven", 8, 4, {.key_value_heads = 3})(x), FailsWith("cannot share 3"));
}

TEST_F(Training, RecomputingGivesTheSameGradientsInLessMemory) {
  Output x = Floats({64, 16, 8});
  for (int block = 0; block < 6; ++block) {
    const NameScope scope(graph, "block" + std::to_string(block));
    x = x + Attention("attention", 8, 2, {.causal = true})(LayerNorm("norm")(x));
    x = x + Dropout("dropout", 0.2)(Dense("down", 8)(Gelu(Dense("up", 64)(x))));
  }
  const Output loss = Mean(Square(x), {0, 1, 2});
  const std::vector<Output> kept = Gradients({loss}, Variables(graph), {.phase = Phase::kTraining});
  const std::vector<Output> again =
      Gradients({loss}, Variables(graph), {.phase = Phase::kTraining, .recompute = {"block*"}});
  std::vector<Output> both = kept;
  both.insert(both.end(), again.begin(), again.end());
  const std::vector<Tensor> values =
      Must(Session(graph).Run(feeds, both, {TrainingStep(graph, {})}));
  for (size_t i = 0; i < kept.size(); ++i)
    EXPECT_TRUE(Close(values[i + kept.size()], values[i])) << i;

  const auto bytes_for = [&](const std::vector<Output>& fetches) {
    const int64_t before = ReadCounters().bytes_allocated;
    Must(Session(graph).Run(feeds, fetches, {TrainingStep(graph, {})}));
    return ReadCounters().bytes_allocated - before;
  };
  EXPECT_LT(bytes_for(again), bytes_for(kept) / 2);
  EXPECT_THAT(SaveToBytes(graph), IsOk());
}

TEST(Accumulation, SomeRunsMakeOneStepOverAllTheirExamples) {
  const Tensor examples = RandomFloats({6, 4});
  const auto trained = [&](int runs, int steps, DType dtype) {
    const Graph graph;
    const Output first = Placeholder(graph, "first", kInt32, {}),
                 x = Slice(Const(graph, examples), Stack({first, 0}), {6 / runs, 4});
    const Output loss =
        Mean(Square(Dense("layer", 2)(Cast(EnsureShape(x, {kAny, 4}), dtype))), {0, 1});
    const Output step =
        Minimize(loss, AdamW{.rate = Warmup(2, 0.1)}, {.clip_norm = 0.5, .accumulate = runs});
    const Session session(graph);
    for (int i = 0; i < steps; ++i)
      Must(session.Run({{first, Tensor::Scalar(i % runs * 6 / runs)}}, {}, {step}));
    return Must(session.Run({}, {Cast(graph.Find("layer/kernel"), kFloat32)}))[0];
  };
  EXPECT_EQ(Elements(trained(3, 2, kFloat32)), Elements(trained(1, 0, kFloat32)));
  EXPECT_TRUE(Close(trained(3, 13, kFloat32), trained(1, 4, kFloat32)));
  EXPECT_THAT(Elements(trained(2, 8, kFloat16)),
              testing::Pointwise(testing::FloatNear(0.01F), Elements(trained(1, 4, kFloat16))));
}

TEST_F(Training, AFrozenBatchNormKeepsItsStatistics) {
  const Output y = BatchNorm("norm", {.frozen = true})(Dense("layer", 3)(Floats({4, 2})));
  EXPECT_THAT(TrainableVariables(graph), testing::SizeIs(2));
  const Session session(graph);
  const Tensor before = Must(session.Run(feeds, {y}))[0];
  EXPECT_TRUE(Close(Must(session.Run(feeds, {y}, {Minimize(Sum(y, {0, 1}), Sgd())}))[0], before));
  EXPECT_THAT(Elements(Must(session.store().Get("norm/mean"))), testing::Each(0));
}

}  // namespace
}  // namespace weir::nn
